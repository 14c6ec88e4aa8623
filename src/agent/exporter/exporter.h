#pragma once

#include "agent/context.h"
#include "agent/exporter/status.h"
#include "agent/problems.h"
#include "base/config_value.h"
#include "usage/snapshot.h"

namespace davit {

/// Refuses a wrong `davit.metrics` with BadInput.
void check_metrics_config(const ConfigValue& section);

std::vector<Flag> exporter_flags();

/// All that the agent shows over HTTP. A request is answered from memory alone.
class Exporter : public Reconciler {
 public:
  /// `cluster` is null outside a cluster, where a port that is taken is an Error and not just a problem.
  Exporter(const Arguments& arguments, const Monitor& monitor, ClusterLink* cluster, Problems& problems);
  ~Exporter() override;

  Requeue reconcile(const Context& context) override;
  /// GPUs that another agent or plugin has are not stale; they are just not this one's to show.
  void withdraw() override;

  void show(const Status& status);
  std::shared_ptr<const Snapshot> snapshot() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace davit
