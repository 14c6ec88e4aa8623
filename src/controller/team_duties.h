#pragma once

#include "controller/options.h"
#include "maintenance/config.h"

namespace davit {

/// Admission and the idle policy, until `stop` is set. They have a thread of their own, so that no repair delays them.
void run_team_duties(const ControllerOptions& options, const EventFd& stop, const std::function<bool()>& is_leader,
                     const std::function<std::shared_ptr<const MaintenanceConfig>()>& repair_config);

}  // namespace davit
