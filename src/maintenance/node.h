#pragma once

// The little that repair and rollout need of a Node and of a Pod.

#include "maintenance/config.h"

namespace davit {

struct MaintenanceNode {
  /// The part that the controller writes.
  struct Marks {
    MaintenanceRecord record;
    bool cordoned = false;
    bool tainted = false;
    bool unvalidated = false;
    bool retry = false;
    std::string container;
    std::set<std::string> guards;  ///< those of kAutoscalerGuards that the Node has, whoever set them

    bool operator==(const Marks&) const = default;
  };

  std::string name;
  std::string uid;
  std::string version;  ///< of the object
  bool ready = false;
  bool skipped = false;
  bool is_unreadable = false;  ///< its record is damaged, or from a later davit
  NodeLabels labels;           ///< only those that pools select by
  std::string other_taints;    ///< as JSON, since a patch must repeat them all
  std::string startup_taint;   ///< likewise; empty if it has none
  std::optional<NodeReport> report;
  Marks marks;

  /// False for a node without GPUs.
  bool matters() const { return report || is_unreadable || marks.tainted || marks.record.order; }
  bool operator==(const MaintenanceNode&) const = default;
};

MaintenanceNode read_maintenance_node(const Json& object, const NodeKeys& keys);

/// A merge patch, which the server refuses if the Node has changed since it was read.
Json marks_patch(const MaintenanceNode& node, const MaintenanceNode::Marks& wanted);

struct NodePod {
  std::string name_space;
  std::string name;
  std::string uid;
  bool is_static = false;
  bool stays_for_reboot = false;  ///< a DaemonSet's
  bool is_leaving = false;
  std::string evict_at;
  bool is_davits = false;
  bool is_bare = false;         ///< no controller would make it again
  bool has_local_data = false;  ///< an emptyDir on disk
  bool asks_for_gpu = false;

  std::string id() const { return concat(name_space, "/", name); }
};
using NodePods = std::vector<NodePod>;

/// Nothing for one that has ended.
std::optional<NodePod> read_node_pod(const Json& object, const std::string& own_namespace);

}  // namespace davit
