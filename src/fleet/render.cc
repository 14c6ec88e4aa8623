#include "fleet/render.h"

namespace davit {
namespace {

constexpr size_t kRowsOnScreen = 8;

std::string csv_cell(const Json& cell) {
  if (!cell.is_string()) return cell.is_null() ? "" : to_text(cell);
  const auto text = printable(cell.get<std::string>());
  std::string quoted = !trim(text).empty() && contains(std::string_view("=+-@"), trim(text)[0]) ? "\"'" : "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

}  // namespace

std::string figure_text(const Json& cell) {
  if (!cell.is_number_float()) return cell.is_null() ? "-" : k8s::scalar_text(cell);
  char text[32];
  std::snprintf(text, sizeof text, "%.2f", cell.get<double>());
  return text;
}

std::string heading_text(std::string column) {
  std::ranges::replace(column, '_', ' ');
  std::ranges::transform(column, column.begin(), [](unsigned char c) { return std::toupper(c); });
  return column;
}

std::string fleet_text(const FleetReport& report, bool all) {
  auto text = report.headline + "\n";
  for (const auto& section : report.sections) {
    const bool is_first = &section == report.sections.data();
    if (section.rows.empty()) continue;
    std::vector<Strings> rows(1);
    for (const auto& column : section.columns) rows[0].push_back(heading_text(column));
    const auto shown = is_first || all ? section.rows.size() : std::min(section.rows.size(), kRowsOnScreen);
    for (size_t i = 0; i < shown; ++i) {
      auto& cells = rows.emplace_back();
      for (const auto& column : section.columns) cells.push_back(figure_text(section.rows[i].at(column)));
    }
    text += concat("\n", is_first ? "" : section.title + "\n", table(rows));
    if (shown < section.rows.size()) text += concat("and ", section.rows.size() - shown, " more; --all lists them\n");
  }
  for (const auto& note : report.notes) text += concat("\n", printable(note), "\n");
  return text;
}

Json fleet_json(const FleetReport& report) {
  Json json = {{"summary", report.headline}};
  for (const auto& section : report.sections) json[section.key] = section.rows;
  json["total"] = json["groups"].back();
  json["total"].erase(report.sections[0].columns[0]);
  json["groups"].erase(json["groups"].size() - 1);
  json["notes"] = report.notes;
  return json;
}

std::string fleet_csv(const FleetReport& report) {
  const auto& [key, title, columns, rows] = report.sections[0];
  auto text = join(columns, ",") + "\r\n";
  for (size_t i = 0; i + 1 < rows.size(); ++i) {
    Strings cells;
    for (const auto& column : columns) cells.push_back(csv_cell(rows[i].at(column)));
    text += join(cells, ",") + "\r\n";
  }
  return text;
}

}  // namespace davit
