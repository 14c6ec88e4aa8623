#pragma once

#include "host/nvml.h"

namespace davit {

/// In the order of the driver's numbers for them.
inline const Strings kTimeSlices = {"default", "short", "medium", "long"};

/// Each has its own record, so neither undoes what the other has set.
enum class SetFor { kDevicePlugin, kClaim };

/// Sets how long each context runs before the next has its turn. A GPU on which davit never set one is left alone for
/// `default`. `load` tells one load of the driver from the next, which forgets it.
void keep_time_slice(const Host& host, const Gpu& gpu, const std::string& length, const std::string& load,
                     const Settings& settings, SetFor owner = SetFor::kDevicePlugin);

}  // namespace davit
