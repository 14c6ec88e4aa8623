#pragma once

// A cluster's GPUs, as the API server and the agents tell of them.

#include "k8s/pod.h"
#include "maintenance/rollout_status.h"
#include "usage/history.h"

namespace davit {

struct FleetNode {
  std::shared_ptr<const k8s::Node> node;
  Json use = {};  ///< as describe_use
  UseHistory history = {};
  std::string why_silent = {};  ///< empty if its agent answered
  bool hides_tenants = false;
};

struct FleetPod : k8s::Pod {
  bool is_pending = false;
  int64_t created = 0;
  std::string why_pending;  ///< by the scheduler or the kubelet
};

struct FleetState {
  int64_t time = 0;
  std::vector<FleetNode> nodes;
  std::vector<FleetPod> pods;  ///< that ask for GPUs
  std::map<std::string, k8s::Labels> namespace_labels;
  std::vector<NodeProgress> progress;
  Strings notes;
};

struct FleetQuery {
  std::optional<int64_t> since;  ///< seconds; then the agents are asked for their history and not for the present
  bool wants_namespaces = false;
  std::chrono::milliseconds timeout = std::chrono::seconds(3);  ///< for each agent
};

FleetState read_fleet(const FleetQuery& query);

}  // namespace davit
