#pragma once

#include "fleet/report.h"

namespace davit {

/// Unless `all`, only the first rows of each list, so that it fits a screen.
std::string fleet_text(const FleetReport& report, bool all);
Json fleet_json(const FleetReport& report);
/// Of the first section, without its total. No cell can be taken for a formula.
std::string fleet_csv(const FleetReport& report);
/// One document, with no script and nothing to fetch.
std::string fleet_html(const FleetReport& report);

/// A cell for people: a number with two decimals at most, and a dash for what is unknown.
std::string figure_text(const Json& cell);
std::string heading_text(std::string column);

}  // namespace davit
