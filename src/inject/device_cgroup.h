#pragma once

#include "base/log.h"
#include "host/host.h"

namespace davit {

/// Lets the cgroup of process `pid` use `devices`, keeping its other rules. Where systemd owns that cgroup it is told
/// too, or it would take them away at its next reload.
void allow_devices(int pid, const std::vector<DeviceNode>& devices, const Log& log);

}  // namespace davit
