#pragma once

#include "fleet/fleet.h"

namespace davit {

/// A table. Each row is an object with the columns' keys; a null cell is unknown.
struct FleetSection {
  std::string key;
  std::string title;
  Strings columns;
  std::vector<Json> rows = {};
};

struct FleetReport {
  std::string headline;
  /// The first has the figures, and ends with their total.
  std::vector<FleetSection> sections;
  std::map<std::string, std::array<double, 2>> days = {};  ///< GPU-hours held and used, by date
  Strings notes = {};
};

/// The price of an hour of each model.
class Prices {
 public:
  /// Each is MODEL=AMOUNT. Any other text is BadInput.
  explicit Prices(const Strings& texts);
  bool empty() const { return by_words_.empty(); }
  /// Of the MODELs whose words are all in the name, the one with the most.
  Amount of(const std::string& model) const;

 private:
  std::map<Strings, double> by_words_;
};

/// `by` is namespace, node, model, pod or a label's key.
FleetReport report_present(const FleetState& fleet, const std::string& by);
FleetReport report_history(const FleetState& fleet, const std::string& by, int64_t seconds, const Prices& prices);

bool is_label_grouping(const std::string& by);

}  // namespace davit
