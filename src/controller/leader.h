#pragma once

#include "controller/journal.h"
#include "controller/node_cache.h"
#include "maintenance/dispatch.h"

namespace davit {

/// Makes the moves that the state machine decides on. All that it remembers only saves requests.
class Leader {
 public:
  /// `may_act` is asked before each request; a pass ends at its first no.
  Leader(const ControllerOptions& options, const MaintenanceConfig& config, const EventFd& changed, const EventFd& stop,
         std::function<bool()> may_act);

  /// False if the pools now select by labels that were not kept, or the taints have other keys.
  bool suits(const MaintenanceConfig& config) const { return cache_.keys() == config.keys; }

  /// Looks at every node once. Returns whether to look again soon, even if none changes.
  bool pass(const MaintenanceConfig& config);

 private:
  using Clock = std::chrono::steady_clock;
  struct Memory {
    NodePods pods;
    std::string pods_version;  ///< of the Node, when they were listed
    Clock::time_point pods_due;
    std::set<std::string> told;  ///< what has been said of single pods
    Move::News news;
    std::string problem;
    Clock::time_point retry_at;
  };
  struct Interrupted {};

  Json call(const std::string& method, const std::string& path, const Json& body = {});
  void store_halts(const Halts& halts, const MaintenanceConfig& config);
  void tend(const MaintenanceNode& node, const MaintenanceConfig& config, Census& census, int64_t now);
  bool list_pods(const MaintenanceNode& node, Memory& memory);
  void give_notice(const MaintenanceNode& node, const NodePod& pod, Memory& memory);
  void evict(const MaintenanceNode& node, const NodePod& pod, Memory& memory);
  void announce(const MaintenanceNode& node, const NodePod* pod, const Move::News& news);
  void post_events();

  const std::string own_namespace_;
  const std::string own_name_;
  const std::chrono::seconds request_timeout_;
  const std::function<bool()> may_act_;
  ApiClient api_;
  NodeCache cache_;
  std::map<std::string, Memory> memories_;
  std::string unsure_;          ///< a node whose last patch may or may not have been made
  std::vector<Json> unposted_;  ///< events of a pass that was cut short
  int spare_news_ = 0;
  LoggedProblem problem_{"the API server"};
  LoggedProblem breaker_{"repair"};
};

}  // namespace davit
