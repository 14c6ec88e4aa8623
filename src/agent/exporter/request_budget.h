#pragma once

#include <chrono>
#include <map>
#include <string>

namespace davit {

/// Lets each caller ask so often and no more, so that one that floods takes neither a core nor the others' turn.
class RequestBudget {
 public:
  using Clock = std::chrono::steady_clock;

  static constexpr int kEachSecond = 100;
  static constexpr int kAtOnce = 2000;
  /// Past this, the one that has asked least is forgotten.
  static constexpr size_t kMaxCallers = 1024;

  /// Counts a request, unless it is one too many.
  bool admits(const std::string& caller, Clock::time_point now);

 private:
  std::map<std::string, Clock::time_point> paid_off_;  ///< when each would have its whole budget again
};

}  // namespace davit
