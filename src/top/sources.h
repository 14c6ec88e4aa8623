#pragma once

// Where `davit top` gets its documents.

#include "health/watcher.h"
#include "k8s/pod.h"
#include "usage/accounts.h"

namespace davit {

/// This host's GPUs, through a davit-nvml of its own, so that it needs no agent.
class LocalUse {
 public:
  LocalUse(Settings settings, std::chrono::milliseconds interval);

  /// As describe_use. The first call waits for two samples, as use is measured between them.
  Json read();

 private:
  void wait_for_rates() const;
  HealthReport read_health();

  const Settings settings_;
  const std::chrono::milliseconds interval_;
  Monitor monitor_{[] {}};
  HealthWatcher watcher_;  ///< at work only while no agent is
  Json health_config_;
  Owners owners_;
  Accounts accounts_;
  AccountsInput input_;
  std::optional<Accounts::Clock::time_point> discovered_;
};

/// The same from the agent of a node, through the API server.
Json read_node_use(const std::string& node);

/// `nodes`: each that has GPUs, with what the scheduler and its agent say of it.
Json read_cluster_use();

/// One of those, from the Node and its pods. `use` is null if its agent gave no answer.
Json describe_cluster_node(const k8s::Node& node, const std::vector<k8s::Pod>& pods, const Json& use);

}  // namespace davit
