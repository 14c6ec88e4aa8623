#pragma once

// Runtime power management, by which a laptop turns its GPU off. Any use of NVML wakes the GPU; these questions do not.

#include "host/host.h"
#include "host/settings.h"

namespace davit {

/// Whether the kernel has suspended every one of these GPUs.
bool are_all_asleep(const std::vector<Gpu>& gpus, const Settings& settings);

/// Whether the kernel would suspend every one of them once nothing uses it.
bool can_all_sleep(const std::vector<Gpu>& gpus, const Settings& settings);

}  // namespace davit
