#pragma once

#include "agent/device_plugin/resources.h"
#include "health/verdict.h"

namespace davit {

/// What verdicts, and the work that `resting` GPUs wait for, mean for each device. A GPU's fault reaches all of its MIG
/// devices; a MIG device's reaches no other.
Restrictions restrictions_for(const Host& host, const Verdicts& verdicts, const Users& resting);

}  // namespace davit
