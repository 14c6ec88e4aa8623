#pragma once

#include "k8s/node.h"

namespace davit::k8s {

struct Container {
  std::string name;
  Resources requests;       ///< a limit stands in for a missing request, as the API server has it
  bool is_sidecar = false;  ///< an init container that keeps running
  Labels env;               ///< only the variables whose value is in the spec

  static Container parse(const Json& container);
};

struct Toleration {
  std::string key;
  std::string operation;
  std::string value;
  std::string effect;

  bool tolerates(const Taint& taint) const;
};

/// One expression of a node affinity, or one label of a node selector.
struct NodeRequirement {
  std::string key;
  std::string operation;
  Strings values;
  bool is_field = false;

  std::optional<std::string> value_on(const Node& node) const;
  bool holds_on(const Node& node) const;
};
using NodeRequirements = std::vector<NodeRequirement>;

/// Null if all hold.
const NodeRequirement* first_unmet(const NodeRequirements& requirements, const Node& node);

struct Pod : Metadata {
  std::string node_name;
  std::vector<Container> init_containers;
  std::vector<Container> containers;
  Resources overhead;
  std::vector<Toleration> tolerations;
  NodeRequirements node_selector;
  std::optional<std::vector<NodeRequirements>> affinity_terms;  ///< of the required node affinity

  /// Fields that are absent or of the wrong type are left empty.
  static Pod parse(const Json& object);

  /// What the scheduler reserves for the containers: the most that runs at one time, plus the overhead. Each init
  /// container runs beside the sidecars that were started before it.
  Resources effective_requests() const;

  /// Whether the taint keeps this pod off its node. PreferNoSchedule never does.
  bool is_repelled_by(const Taint& taint) const;
  /// One term must hold in full. An empty term holds nowhere.
  bool affinity_admits(const Node& node) const;
};

}  // namespace davit::k8s
