#include <cmath>

#include "top/top_view.h"
#include "usage/wording.h"

namespace davit {
namespace {

constexpr size_t kLongestHistory = 400;
constexpr int kNarrowestChart = 38, kAxisWidth = 5, kLowestChart = 5, kTallestChart = 11;

/// A node has no UUID.
std::string trend_key(const Json& item) { return string_at(item, {"uuid"}) + string_at(item, {"name"}); }

void add_caption(Line& line, const Json& item, int width, bool is_selected) {
  const auto index = number_at(item, {"index"});
  const auto use = " use " + percent_text(amount_at(item, "utilization"));
  const auto memory = "  mem " + percent_text(memory_part(item, item));
  const auto name = index ? concat("GPU ", *index) : string_at(item, {"name"});
  line.add(std::string(kAxisWidth, ' '))
      .left(name, width - kAxisWidth - static_cast<int>(use.size() + memory.size()),
            is_selected ? Ink::kBold : Ink::kPlain)
      .add(use, Ink::kGreen)
      .add(memory, Ink::kCyan);
}

/// Utilisation is an area, and memory a line over it. `level` counts rows from the bottom.
void add_chart_row(Line& line, const Trend& trend, int level, int height, int width) {
  const bool is_marked = level == height - 1 || level == 0;
  line.right(level == 0 ? "0" : is_marked ? "100" : "", kAxisWidth - 1, Ink::kFaint).add("│", Ink::kFaint);
  const int count = static_cast<int>(trend.utilization.size());
  for (int at = count - (width - kAxisWidth); at < count; ++at) {
    const auto use = at < 0 ? Amount() : trend.utilization[at];
    const auto memory = at < 0 ? Amount() : trend.memory[at];
    const int eighths = static_cast<int>(std::lround(use.value_or(0) * height * 8)) - level * 8;
    if (memory && *memory >= 0.01 && std::min<int>(*memory * height, height - 1) == level) {
      line.add("━", eighths >= 4 ? Ink::kCyanOnGreen : Ink::kCyan);
    } else if (eighths > 0) {
      line.add(rising_block(eighths), Ink::kGreen);
    } else {
      line.add(is_marked ? "┈" : " ", Ink::kFaint);
    }
  }
}

}  // namespace

const Json& TopView::items() const { return at(document, {document.contains("nodes") ? "nodes" : "gpus"}); }

const Trend& TopView::trend_of(const Json& item) const {
  static const Trend kNone;
  const auto found = trends.find(trend_key(item));
  return found == trends.end() ? kNone : found->second;
}

void TopView::update(Json newer) {
  document = std::move(newer);
  std::map<std::string, Trend> kept;
  for (const auto& item : items()) {
    auto& trend = kept[trend_key(item)] = trend_of(item);
    trend.utilization.push_back(amount_at(item, "utilization"));
    trend.memory.push_back(memory_part(item, item));
    if (trend.memory.size() <= kLongestHistory) continue;
    trend.utilization.pop_front();
    trend.memory.pop_front();
  }
  trends = std::move(kept);
}

Lines draw_charts(const TopView& view, int rows) {
  const int count = static_cast<int>(view.items().size());
  if (count == 0 || rows < kLowestChart || view.columns < kNarrowestChart) return {};
  const int most_across = std::min(count, view.columns / kNarrowestChart);
  const int down = std::min((count + most_across - 1) / most_across, rows / kLowestChart);
  const int across = std::min(most_across, (count + down - 1) / down);
  const int width = view.columns / across - 1;
  const int height = std::min(rows / down, kTallestChart) - 1;
  const int first = view.selected - view.selected % (across * down);
  Lines lines(down * (height + 1));
  for (int place = 0; place < across * down && first + place < count; ++place) {
    const auto& item = view.items()[first + place];
    const int top = place / across * (height + 1);
    for (int row = 0; row <= height; ++row) {
      auto& line = lines[top + row].fill_to(place % across * (width + 1));
      row == 0 ? add_caption(line, item, width, first + place == view.selected)
               : add_chart_row(line, view.trend_of(item), height - row, height, width);
    }
  }
  return lines;
}

}  // namespace davit
