#pragma once

#include "agent/cluster_link.h"

namespace davit {

/// What is wrong with the agent itself, by the reason of its event. Only the loop's thread uses it.
class Problems {
 public:
  /// `cluster` is null on a host.
  explicit Problems(ClusterLink* cluster) : cluster_(cluster) {}

  enum class Event { kWarning, kNormal, kNone };

  /// Logs a problem, and posts its event, when it begins or changes. An empty message ends it.
  void set(const std::string& reason, const std::string& message, Event event = Event::kWarning);

  /// For an action whose failure, as on a full disk, must not stop what follows it. Returns whether it succeeded.
  bool attempt(const std::string& reason, const std::function<void()>& action);

  const std::map<std::string, std::string>& all() const { return messages_; }

 private:
  ClusterLink* const cluster_;
  std::map<std::string, std::string> messages_;
};

}  // namespace davit
