#pragma once

#include "k8s/node.h"
#include "usage/snapshot.h"

namespace davit {

/// One pod's GPU-seconds on one model of GPU, within one day.
struct HistoryRow {
  std::string name_space;
  std::string pod;  ///< empty where a day's pods have been summed to save room
  std::string model;
  k8s::Labels labels = {};
  int64_t from = 0;  ///< Unix times
  int64_t to = 0;
  double held = 0;
  double used = 0;     ///< weighted by utilisation
  double idle = 0;     ///< held with no work at all
  double unknown = 0;  ///< held while the use could not be measured
};
void to_json(Json& json, const HistoryRow& row);
void from_json(const Json& json, HistoryRow& row);

/// A node's totals, by day, in a bounded number of rows.
struct UseHistory {
  static constexpr size_t kMaxRows = 4000;

  /// Counts `seconds` that ended at `now` as the snapshot has them. `labels` are by NAMESPACE/NAME.
  void add(const Snapshot& snapshot, const std::map<std::string, k8s::Labels>& labels, double seconds, int64_t now);
  /// A row that began earlier counts in proportion.
  std::vector<HistoryRow> since(int64_t time) const;

  std::vector<HistoryRow> rows;  ///< by day, the oldest first
  int64_t begins = 0;            ///< nothing is known of the time before
};
void to_json(Json& json, const UseHistory& history);
void from_json(const Json& json, UseHistory& history);

}  // namespace davit
