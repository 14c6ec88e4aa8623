#pragma once

#include <chrono>

#include "base/fd.h"

namespace davit {

/// Wakes threads that wait in `poll`. It stays set until it is cleared.
class EventFd {
 public:
  EventFd();

  /// Safe in a signal handler.
  void notify() const;
  void clear() const;
  /// Whether it was set in time.
  bool wait(std::chrono::milliseconds timeout) const;
  bool is_set() const { return wait({}); }
  int fd() const { return fd_.get(); }

 private:
  Fd fd_;
};

}  // namespace davit
