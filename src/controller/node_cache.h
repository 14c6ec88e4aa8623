#pragma once

#include <mutex>
#include <thread>

#include "controller/options.h"
#include "k8s/api_client.h"
#include "maintenance/node.h"

namespace davit {

/// The essence of each GPU node, kept current by one watch.
class NodeCache {
 public:
  using Entry = std::shared_ptr<const MaintenanceNode>;

  /// Sets `changed` for what bears on repair, and so not for a kubelet's heartbeat.
  NodeCache(const ControllerOptions& options, NodeKeys keys, const EventFd& changed);
  ~NodeCache() { stop_.notify(); }

  const NodeKeys& keys() const { return keys_; }

  /// By name. Nothing until the list is whole, as a budget cannot be kept with a part of it.
  std::optional<std::vector<Entry>> nodes() const;

  /// Takes in the server's answer to a request, which the watch may bring only later.
  void learn(const Json& object);

 private:
  using Clock = std::chrono::steady_clock;
  struct Slot {
    Entry node;
    Clock::time_point learnt;
    bool is_listed;
  };

  void hear(const Json& object, bool is_deleted);

  const NodeKeys keys_;
  const EventFd& changed_;
  EventFd stop_;
  ApiClient api_;
  mutable std::mutex mutex_;
  std::map<std::string, Slot> slots_;
  bool is_whole_ = false;
  std::jthread thread_;
};

}  // namespace davit
