#pragma once

#include <algorithm>
#include <chrono>
#include <random>

namespace davit {

/// A random time from `base` to twice that, so that nodes that failed together do not return together.
inline std::chrono::milliseconds jittered(std::chrono::milliseconds base) {
  std::random_device random;
  return base + std::chrono::milliseconds(std::uniform_int_distribution<int64_t>(0, base.count())(random));
}

/// Waits that double from half a second to a minute at most.
class Backoff {
 public:
  /// Never less than the server's Retry-After.
  std::chrono::milliseconds next(std::chrono::seconds retry_after = {}) {
    const auto wait = retry_after + jittered(base_);
    base_ = std::min(base_ * 2, kLast);
    return wait;
  }
  void reset() { base_ = kFirst; }

 private:
  static constexpr std::chrono::milliseconds kFirst{250};
  static constexpr std::chrono::milliseconds kLast{30'000};
  std::chrono::milliseconds base_ = kFirst;
};

}  // namespace davit
