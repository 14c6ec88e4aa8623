#pragma once

#include <chrono>
#include <functional>

#include "base/event_fd.h"
#include "k8s/credentials.h"
#include "maintenance/idle.h"

namespace davit {

struct ControllerOptions {
  std::string name_space;
  std::string name;      ///< of its ConfigMap and its Lease
  std::string identity;  ///< in the Lease
  std::function<Credentials()> credentials = find_credentials;
  std::chrono::milliseconds lease_length = std::chrono::seconds(30);
  std::chrono::milliseconds longest_backoff = std::chrono::milliseconds::max();
  bool admits = false;
  bool applies_pod_defaults = false;
  IdleConfig idle = {};

  /// A leader stops acting this long before its lease runs out, so that its last request ends in time.
  std::chrono::milliseconds request_timeout() const { return lease_length / 3; }

  /// Sleeps before a retry. Returns false if `stop` rang.
  bool back_off(const EventFd& stop, std::chrono::milliseconds wait) const {
    return !stop.wait(std::min(wait, longest_backoff));
  }
};

}  // namespace davit
