#pragma once

// The two halves of a GPU's sample. Every GPU is sampled on a thread of its own.

#include "nvml/nvml.h"

namespace davit::nvml {

/// What tells whether the GPU is well, as members of a JSON object, each after a comma. Returns the status of its vital
/// signs.
Status print_signals(Device device, std::FILE* out);

/// What tells how it is used, and by whom, as a JSON object.
void print_usage(Device device, std::FILE* out);

}  // namespace davit::nvml
