#include "usage/recent_events.h"

namespace davit {

std::map<int, uint64_t> RecentEvents::count_since(std::deque<Event>& events, Monitor::Clock::time_point start) {
  while (!events.empty() && events.front().time < start) events.pop_front();
  std::map<int, uint64_t> counts;
  for (const auto& event : events) counts[event.number] += event.count;
  return counts;
}

void RecentEvents::update(Snapshot& snapshot, const Windows& windows) {
  // dcgm-exporter counts the samples in which a reason holds, and takes one this often. Alerts are set to that scale.
  constexpr std::chrono::seconds kClockPeriod(30);
  constexpr int kReasonBits = 9;
  const auto now = snapshot.made;
  for (auto& use : snapshot.gpus) {
    const auto [known, is_new] = pasts_.try_emplace(use.gpu->uuid);
    auto& past = known->second;
    if (const auto totals = snapshot.health->xids.find(use.gpu->uuid); totals != snapshot.health->xids.end()) {
      // Those that were stored before the agent started have no time.
      for (const auto& [xid, total] : totals->second) {
        if (!is_new && total > past.xid_totals[xid]) past.xids.push_back({now, xid, total - past.xid_totals[xid]});
      }
      past.xid_totals = totals->second;
    }
    const auto reasons = static_cast<uint64_t>(reading_of(use.readings, "throttle_reasons").value_or(0));
    if (reasons != 0 && (!past.clocks_noted || now >= *past.clocks_noted + kClockPeriod)) {
      past.clocks_noted = now;
      for (int bit = 0; bit < kReasonBits; ++bit) {
        if (reasons >> bit & 1) past.clock_events.push_back({now, bit, 1});
      }
    }
    use.recent_xids = count_since(past.xids, now - windows.xids);
    use.recent_clock_events = count_since(past.clock_events, now - windows.clock_events);
  }
}

}  // namespace davit
