#pragma once

#include "agent/context.h"

namespace davit {

/// Tells the cluster of verdicts: the node's condition, and events on the node and on the pods concerned.
class HealthEvents : public Reconciler {
 public:
  explicit HealthEvents(ClusterLink& cluster) : cluster_(cluster) {}
  Requeue reconcile(const Context& context) override;
  void withdraw() override;

 private:
  void tell_pods(const Context& context);

  ClusterLink& cluster_;
  int64_t started_ = std::time(nullptr);
  Verdicts told_;
  Verdicts for_pods_;  ///< until the kubelet has said which they are
  std::future<void> telling_;
};

}  // namespace davit
