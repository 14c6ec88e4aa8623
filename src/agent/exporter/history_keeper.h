#pragma once

#include <mutex>

#include "base/state_file.h"
#include "usage/history.h"

namespace davit {

/// Keeps the node's UseHistory across restarts. A kill loses at most a minute of it.
class HistoryKeeper {
 public:
  HistoryKeeper() = default;
  HistoryKeeper(const HistoryKeeper&) = delete;
  HistoryKeeper& operator=(const HistoryKeeper&) = delete;
  ~HistoryKeeper();

  /// Counts the time since the last call.
  void add(const Path& path, const Snapshot& snapshot, const std::map<std::string, k8s::Labels>& labels);
  /// As /history.json has it. Safe from any thread.
  Json describe(int64_t since) const;

 private:
  using Clock = std::chrono::steady_clock;
  std::optional<StateFile<UseHistory>> file_;
  Clock::time_point counted_, saved_;
  bool is_unsaved_ = false;
  mutable std::mutex mutex_;
  UseHistory history_;
};

}  // namespace davit
