#pragma once

#include "maintenance/node.h"

namespace davit {

struct NodeProgress {
  std::string node;
  std::string pool;
  std::string driver;
  std::string wanted;
  std::string state;  ///< docs/driver.md lists them
  std::string detail;
  int64_t since = 0;

  bool needs_person() const { return state == "stuck" || state == "rolled-back" || state == "failed"; }
};

/// By the rules that the controller follows.
std::vector<NodeProgress> rollout_status(const std::vector<MaintenanceNode>& nodes, const MaintenanceConfig& config,
                                         int64_t now);

}  // namespace davit
