#pragma once

// What commands ask the cluster about repairs and rollouts.

#include <functional>

#include "maintenance/node.h"

namespace davit {

/// The configuration of the controller in that namespace, or with none given of the cluster's only controller.
MaintenanceConfig fetch_maintenance_config(const std::string& name_space);

/// The nodes that have GPUs.
std::vector<MaintenanceNode> fetch_maintenance_nodes(const MaintenanceConfig& config);

/// A test of whether a Node object is in the driver pool of that name. An unknown pool is BadInput.
std::function<bool(const Json& node)> pool_filter(const MaintenanceConfig& config, const std::string& pool);

}  // namespace davit
