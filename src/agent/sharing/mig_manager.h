#pragma once

#include "agent/cluster_shared.h"
#include "sharing/mig_apply.h"

namespace davit {

/// Makes the GPUs as the node's label nvidia.com/mig.config says.
/// GPUs are withheld for a moment before they change, so that the kubelet gives none of them away meanwhile.
class MigManager : public Reconciler {
 public:
  explicit MigManager(const ClusterShared& agent) : agent_(agent) {}

  Requeue reconcile(const Context& context) override;
  void withdraw() override { is_offering_ = false; }

  /// For nvidia.com/mig.config.state; empty if the node has no such label.
  const std::string& state() const { return state_; }
  /// The UUIDs of the GPUs that are about to change.
  const Strings& changing() const { return changing_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// Returns whether the GPUs may have changed.
  bool apply_layout(const Context& context, bool is_offering);
  void end_attempt(const Settings& settings, const std::string& problem, std::chrono::seconds retry_after);

  const ClusterShared& agent_;
  std::string request_;  ///< the label and the files that it picks from
  std::string fingerprint_;
  Clock::time_point due_;
  std::string state_;
  bool is_offering_ = false;  ///< whether an earlier turn may have offered the GPUs
  Strings changing_;
};

}  // namespace davit
