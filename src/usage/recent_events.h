#pragma once

#include <deque>

#include "usage/snapshot.h"

namespace davit {

/// Counts each GPU's Xids and clock events over the last few minutes, as dcgm-exporter does.
class RecentEvents {
 public:
  struct Windows {
    std::chrono::milliseconds xids = std::chrono::minutes(5);
    std::chrono::milliseconds clock_events = std::chrono::minutes(5);
    bool operator==(const Windows&) const = default;
  };

  /// Notes what is new in the snapshot, and writes the counts into it.
  void update(Snapshot& snapshot, const Windows& windows);

 private:
  struct Event {
    Monitor::Clock::time_point time;
    int number;
    uint64_t count;
  };
  struct Past {
    std::map<int, uint64_t> xid_totals;
    std::optional<Monitor::Clock::time_point> clocks_noted;
    std::deque<Event> xids, clock_events;
  };
  static std::map<int, uint64_t> count_since(std::deque<Event>& events, Monitor::Clock::time_point start);

  std::map<std::string, Past> pasts_;  ///< by UUID
};

}  // namespace davit
