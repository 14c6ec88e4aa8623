#pragma once

#include <thread>

#include "controller/options.h"
#include "k8s/api_client.h"

namespace davit {

/// Elects one leader among the controllers. Clocks need not agree: a lease has run out once it has been seen unchanged
/// for its length.
class Lease {
 public:
  /// Sets `changed` when this one becomes the leader.
  Lease(ControllerOptions options, const EventFd& changed);
  /// Hands the lease on at once.
  ~Lease();

  /// Whether a request that starts now, and takes at most the request timeout, ends before another can lead.
  bool is_held() const { return Clock::now() < held_until_.load(); }

 private:
  using Clock = std::chrono::steady_clock;

  void contend();
  void write(const std::string& holder);

  const ControllerOptions options_;
  const std::string path_;
  const EventFd& changed_;
  EventFd stop_;
  const EventFd never_;
  ApiClient api_;
  Json seen_;
  Clock::time_point seen_at_;
  std::atomic<Clock::time_point> held_until_{};
  std::jthread thread_;
};

}  // namespace davit
