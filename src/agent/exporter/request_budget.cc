#include "agent/exporter/request_budget.h"

#include <algorithm>

namespace davit {

bool RequestBudget::admits(const std::string& caller, Clock::time_point now) {
  constexpr auto kCost = Clock::duration(std::chrono::seconds(1)) / kEachSecond;
  if (paid_off_.size() == kMaxCallers && !paid_off_.contains(caller))
    paid_off_.erase(std::ranges::min_element(paid_off_, {}, [](const auto& entry) { return entry.second; }));
  auto& paid_off = paid_off_[caller];
  const auto after = std::max(paid_off, now) + kCost;
  if (after > now + kAtOnce * kCost) return false;
  paid_off = after;
  return true;
}

}  // namespace davit
