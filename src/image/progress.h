#pragma once

#include <chrono>
#include <cstdint>

namespace davit {

/// A bar on standard error, if that is a terminal. With `logs`, anything else gets a line every ten seconds.
class ProgressBar {
 public:
  explicit ProgressBar(bool logs);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `total` is 0 if it is unknown.
  void show(uint64_t done, uint64_t total);

 private:
  using Clock = std::chrono::steady_clock;
  bool logs_;
  bool is_terminal_;
  Clock::time_point shown_;
};

}  // namespace davit
