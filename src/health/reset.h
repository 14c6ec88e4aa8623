#pragma once

#include "host/host.h"
#include "host/settings.h"

namespace davit {

/// The UUIDs of the GPUs that the hardware resets only together with this one, its own among them. Empty if it cannot
/// be reset at all, so that only a reboot helps.
Strings reset_group(const Host& host, const Gpu& gpu);

/// Has any agent let go of the driver first. If something still holds one of them, the Error names it.
void reset_gpus(const Host& host, const Strings& uuids, const Settings& settings);

}  // namespace davit
