#pragma once

// Which pods must leave a node for a repair or a rollout, and which of them may not be evicted.

#include "maintenance/node.h"

namespace davit {

struct Drain {
  NodePods jobs;
  NodePods monitors;  ///< those that only have the driver open; they go last, with no notice
  /// Of both, those whose eviction would lose something for good, and that no setting gives up.
  NodePods blockers;
};

/// Only pods that the API server lists on this node, whatever its agent says.
Drain plan_drain(const WorkOrder& order, const MaintenanceNode& node, const NodePods& pods,
                 const MaintenanceConfig& config);

/// The first few by name, and how many more there are.
std::string pod_names(const NodePods& pods, size_t most = 8);

/// Each with what it would lose, and the ways on.
std::string describe_blockers(const NodePods& blockers);

/// All that the order would do to the node and its pods.
std::string describe_dry_run(const WorkOrder& order, const MaintenanceNode& node, const NodePods& pods,
                             const MaintenanceConfig& config);

/// The same for the reboot that the node needs, and would get once it has a command for it.
std::string describe_unmet_reboot(const MaintenanceNode& node, const NodePods& pods, const MaintenanceConfig& config);

}  // namespace davit
