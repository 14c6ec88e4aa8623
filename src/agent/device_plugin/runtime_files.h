#pragma once

#include "agent/cluster_shared.h"
#include "host/managed.h"

namespace davit {

/// Keeps what the container runtime needs in order to act on the device plugin's answers: the CDI specs, the nodes of
/// IMEX channels, and the mark that holds the wrapper to the kubelet's allocations.
class RuntimeFiles : public Reconciler {
 public:
  RuntimeFiles(const ClusterShared& agent, const Settings& settings) : agent_(agent), settings_(settings) {}

  Requeue reconcile(const Context& context) override;
  /// The specs stay, as running pods need them to restart a container.
  void withdraw() override;

  /// For an agent that stops: the mark lapses unless another agent follows.
  void expire_mark();

  bool has_specs() const { return revision_.has_value(); }
  /// Whether IMEX channels are configured and cannot be given.
  bool lacks_imex() const { return lacks_imex_; }

 private:
  void write_specs(const Context& context);
  void keep_mark();

  const ClusterShared& agent_;
  const Settings& settings_;
  std::optional<uint64_t> revision_;
  std::map<std::string, std::string> written_for_;  ///< the driver's fingerprint, by the spec's name
  std::optional<Managed> mark_;
  bool lacks_imex_ = false;
};

}  // namespace davit
