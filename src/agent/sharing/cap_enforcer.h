#pragma once

#include "agent/exporter/exporter.h"

namespace davit {

/// How much of a GPU's memory a pod or a container may have. Limits of one holder on one GPU add up.
struct MemoryLimit {
  std::string gpu;
  Owner holder;  ///< a pod, a pod's container, or only a container's id
  uint64_t mib = 0;
  std::string pod_uid = {};  ///< for all of a pod's containers together
};
using MemoryLimits = std::vector<MemoryLimit>;

/// Holds what the driver says of each process against the caps, as a tenant can get round the library.
class CapEnforcer : public Reconciler {
 public:
  using FindLimits = std::function<MemoryLimits(const Context&)>;

  /// `cluster` and `pod_limits` are null on a host, where only containers that asked the hook have a cap.
  CapEnforcer(const Exporter& exporter, ClusterLink* cluster, FindLimits pod_limits)
      : exporter_(exporter), cluster_(cluster), pod_limits_(std::move(pod_limits)) {}

  Requeue reconcile(const Context& context) override;

 private:
  void report(const Owner& owner, const std::string& pod_uid, const std::string& message);

  const Exporter& exporter_;
  ClusterLink* const cluster_;
  const FindLimits pod_limits_;
  std::set<std::string> told_;
};

}  // namespace davit
