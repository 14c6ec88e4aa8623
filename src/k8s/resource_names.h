#pragma once

// What the name of a Kubernetes resource says.

#include "base/text.h"

namespace davit {

constexpr const char* kGpuName = "nvidia.com/gpu";

/// NVIDIA's GPUs or a part of one, even if misspelt.
bool is_gpu_resource(const std::string& name);

/// Memory or time of a GPU, and no count.
bool is_share_of_gpu(const std::string& name);

/// Another maker's device, or a GPU that another scheduler counts, such as volcano.sh/vgpu-number.
bool is_other_accelerator(const std::string& name);

/// What `name` was meant to be; empty if it looks right, or is no GPU's. Below nvidia.com, GPUs can be given any name.
std::string meant_resource(const std::string& name);

}  // namespace davit
