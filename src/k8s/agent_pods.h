#pragma once

// Finding the chart's agents from outside the cluster.

#include "k8s/pod.h"

namespace davit {

/// Names davit's namespace, for a user who may not search them all.
constexpr const char* kNamespaceVariable = "DAVIT_NAMESPACE";

/// For all nodes, or for one.
std::string agent_pods_query(const std::string& node = {});

/// From the items of that list. Anyone may label a pod in a namespace of their own, so agents in several are BadInput.
std::map<std::string, k8s::Pod> agents_by_node(const Json& items);

bool has_gpus(const k8s::Node& node);

}  // namespace davit
