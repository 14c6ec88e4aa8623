#include "fleet/render.h"
#include "status_page/page.h"

namespace davit {
namespace {

constexpr std::string_view kFleetPageStart = R"(<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width"><meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>GPU fleet</title><style>
:root { color-scheme: light dark; --used: #2f9e6e; --held: #e0a030; --free: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.4rem } h2 { font-size: 1.05rem; margin: 2rem 0 .4rem }
table { border-collapse: collapse; width: 100% } td, th { padding: .3rem .6rem; border-bottom: 1px solid var(--free); text-align: left; vertical-align: top }
th { font-size: .75rem; opacity: .7 } td:first-child { white-space: nowrap } #groups tr:last-child { font-weight: 600 }
#groups :is(td, th):not(:first-child) { text-align: right; font-variant-numeric: tabular-nums }
.bar { display: flex; width: 18rem; height: 1.1rem; margin-left: auto } .key i { display: inline-block; width: .8rem; height: .8rem; margin: 0 .3rem 0 1rem }
.used { background: var(--used) } .held { background: var(--held) } .free { background: var(--free) }
.days { display: flex; gap: 3px; height: 12rem } .days div { flex: 1; max-width: 5rem; display: flex; flex-direction: column; justify-content: end; font-size: .7rem; text-align: center; overflow: hidden }
</style>
)";

/// `side` is width or height.
std::string block(const char* kind, const char* side, double amount, double most) {
  return concat("<i class=", kind, " style=\"", side, ":",
                figure_text(most > 0 ? 100 * std::max(amount, 0.0) / most : 0.0), "%\"></i>");
}

std::string bar_of(const Json& row, const Json& largest) {
  const auto figure = [](const Json& of, const char* now, const char* past) {
    return amount_at(of, now).value_or(amount_at(of, past).value_or(0));
  };
  const auto held = figure(row, "allocated", "held_hours"), used = figure(row, "used", "used_hours");
  const auto most = amount_at(largest, "gpus").value_or(figure(largest, "allocated", "held_hours"));
  return concat("<div class=bar>", block("used", "width", used, most), block("held", "width", held - used, most),
                block("free", "width", amount_at(row, "gpus").value_or(0) - std::max(held, used), most), "</div>");
}

std::string table_of(const FleetSection& section, bool has_bars) {
  auto html = concat("<h2>", html_text(section.title), "</h2><table id=", section.key, "><tr>");
  for (const auto& column : section.columns) html += concat("<th>", heading_text(column));
  if (has_bars) html += "<th class=key><i class=used></i>used<i class=held></i>held, not seen in use";
  for (const auto& row : section.rows) {
    html += "\n<tr>";
    for (const auto& column : section.columns) html += concat("<td>", html_text(figure_text(row.at(column))));
    if (has_bars) html += concat("<td>", &row == &section.rows.back() ? "" : bar_of(row, section.rows[0]));
  }
  return html + "</table>\n";
}

std::string chart_of(const std::map<std::string, std::array<double, 2>>& days) {
  double most = 0;
  for (const auto& [date, hours] : days) most = std::max({most, hours[0], hours[1]});
  std::string html = "<h2>GPU-hours by day, in UTC</h2><div class=days>";
  for (const auto& [date, hours] : days) {
    // A fifth of the height is for the figure and the date.
    html += concat("<div title=\"", html_text(date), ": ", figure_text(hours[0]), " held, ", figure_text(hours[1]),
                   " used\">", figure_text(hours[0]), block("held", "height", hours[0] - hours[1], most * 1.25),
                   block("used", "height", hours[1], most * 1.25),
                   html_text(date.substr(std::min<size_t>(5, date.size()))), "</div>");
  }
  return html + "</div>\n";
}

}  // namespace

std::string fleet_html(const FleetReport& report) {
  auto html =
      concat(kFleetPageStart, "<h1>", html_text(report.headline), "</h1>\n", table_of(report.sections[0], true));
  if (!report.days.empty()) html += chart_of(report.days);
  for (size_t i = 1; i < report.sections.size(); ++i)
    html += report.sections[i].rows.empty() ? "" : table_of(report.sections[i], false);
  for (const auto& note : report.notes) html += concat("<p>", html_text(note), "</p>\n");
  return html;
}

}  // namespace davit
