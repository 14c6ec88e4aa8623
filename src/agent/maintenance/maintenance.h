#pragma once

#include "agent/cluster_shared.h"
#include "agent/device_plugin/resources.h"

namespace davit {

/// The node's side of a repair or a driver rollout. davit-controller decides; this resets, installs and validates.
class Maintenance : public Reconciler {
 public:
  explicit Maintenance(const ClusterShared& agent);
  ~Maintenance() override;

  /// Before the driver is asked. It may point `settings` at a driver container's root.
  void observe(const ClusterLink::View& view, const Config& config, Settings& settings);

  /// Why the agent must neither hold nor ask the driver now; empty if it may.
  std::string why_driver_is_busy() const;

  /// GPUs that are to take no new pod, and to have no MPS daemon once their pods have gone.
  Users withheld() const;

  /// Never blocks: long work has a thread.
  Requeue reconcile(const Context& context) override;
  void withdraw() override;

 private:
  class State;
  const std::unique_ptr<State> state_;
};

}  // namespace davit
