#pragma once

#include "base/process.h"
#include "host/nvml.h"

namespace davit {

/// Runs one of the loaded driver's own programs, such as nvidia-smi, on that driver's libraries. It has the time
/// of one question to the driver, and `longer` for its work.
Outcome run_driver_program(const Host& host, const Settings& settings, Strings argv, Strings env = {},
                           const std::function<void()>& prepare = {}, std::chrono::milliseconds longer = {});

}  // namespace davit
