#pragma once

#include "controller/cluster_view.h"

namespace davit {

/// Makes the moves of the idle policy.
class IdleReclaimer {
 public:
  /// `may_act` is asked before each change.
  IdleReclaimer(const IdleConfig& config, ApiClient& api, PodEvents& events, std::function<bool()> may_act)
      : config_(config), api_(api), events_(events), may_act_(std::move(may_act)) {}

  void pass(const GpuNodes& nodes, const GpuPods& pods, const MaintenanceConfig& repair);

 private:
  struct Heard {
    std::string annotation;
    IdleReport report;
    int64_t time = 0;  ///< 0 for one that was there when the controller first looked
  };
  using Pods = std::vector<const GpuPod*>;

  void listen(const GpuNodes& nodes, int64_t now);
  void set_notice(const k8s::Pod& pod, const Json& until);
  void take_back(const Pods& pods);
  void evict(const k8s::Pod& pod);
  /// Returns false if the pods are no Deployment's or StatefulSet's.
  bool scale_to_zero(const Pods& pods);
  std::string blocking_budget(const Pods& pods);

  const IdleConfig& config_;
  ApiClient& api_;
  PodEvents& events_;
  const std::function<bool()> may_act_;
  std::map<std::string, Heard> heard_;  ///< by node
};

}  // namespace davit
