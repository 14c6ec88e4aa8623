#pragma once

#include "agent/cluster_link.h"
#include "agent/config.h"
#include "health/verdict.h"
#include "k8s/allocations.h"
#include "sharing/passthrough.h"

namespace davit {

/// The driver and its GPUs, as they were last seen.
struct GpuState {
  uint64_t revision = 0;             ///< grows with each new answer of the driver
  std::shared_ptr<const Host> host;  ///< null while no driver is known
  bool is_live = false;              ///< whether the node is the driver's own answer, and not a memory
  bool is_outdated = false;          ///< whether the GPUs have changed since that answer
  std::string fingerprint;           ///< of the driver that gave the answer
  std::string current_fingerprint;
  std::string driver_problem;  ///< empty also on a machine that has no GPU at all
  HealthReport health;
  std::string health_problem;
};

/// All that one turn of the loop knows. Here `revision` also grows with the configuration and the settings.
struct Context : GpuState {
  Config config;
  Settings settings;

  // The rest is empty on a host that is in no cluster.
  ClusterLink::View view;
  Path kubelet_root;
  std::vector<VmDevice> vm_devices;
  std::string why_driver_is_busy;
  /// Nothing while the kubelet cannot say. That is never the same as nobody.
  std::optional<Allocations> allocations;
  /// Then, all who may hold a device by the records on disk.
  Allocations recorded_allocations;

  const Allocations& possible_allocations() const { return allocations ? *allocations : recorded_allocations; }
};

/// When a reconciler wants its next turn. The loop also turns whenever something happens.
struct Requeue {
  std::chrono::milliseconds after = std::chrono::seconds(5);
  bool is_done = true;        ///< while it is not, the agent is not ready and the loop comes back soon
  bool changed_gpus = false;  ///< the driver must be asked again

  static Requeue soon() { return {.is_done = false}; }
};

/// One job of the agent. It looks at the whole state and does what is missing, so it is always safe to run again. If
/// it throws, the others still run.
class Reconciler {
 public:
  Reconciler() = default;
  Reconciler(const Reconciler&) = delete;
  Reconciler& operator=(const Reconciler&) = delete;
  virtual ~Reconciler() = default;

  virtual Requeue reconcile(const Context& context) = 0;

  /// Takes back what it has published, for an agent that leaves the node to others.
  virtual void withdraw() {}
};

}  // namespace davit
