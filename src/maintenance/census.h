#pragma once

// Which work each node is due, and what in the cluster as a whole holds it back.

#include "maintenance/node.h"

namespace davit {

struct Census {
  int nodes = 0;
  int out = 0;  ///< taken out of service by the controller
  int failing = 0;
  std::map<DriverChoice, std::string> halts;  ///< and why
  std::set<DriverChoice> proven;              ///< a node serves with it
  std::map<DriverChoice, int> on_trial;       ///< how many nodes are changing to it

  void add(const MaintenanceNode& node, int64_t now);
  /// After the nodes: adds the halts of nodes that have been deleted, and returns all that the ConfigMap is to keep.
  Halts add_stored_halts(const MaintenanceConfig& config);
  /// For a pass that changes nodes as it goes.
  void change(const MaintenanceNode& node, const MaintenanceNode::Marks& marks);

 private:
  std::set<std::string> uids_;
  Halts on_nodes_;

  void count(const std::string& name, const MaintenanceNode::Marks& marks, int sign);
};

struct DueWork {
  WorkOrder order;      ///< without an id; its work is kNone if nothing is due
  std::string held_by;  ///< why it may neither start, nor go on to the point where pods have gone
};
DueWork work_due(const MaintenanceNode& node, const MaintenanceConfig& config, const Census& census, int64_t now);

/// Why it must wait for its turn; empty if it need not.
std::string why_queued(const WorkOrder& order, const MaintenanceNode& node, const MaintenanceConfig& config,
                       const Census& census);

}  // namespace davit
