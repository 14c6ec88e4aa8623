#include "top/top_view.h"
#include "usage/wording.h"

namespace davit {
namespace {

struct ClusterColumns {
  explicit ClusterColumns(const TopView& view)
      : model(view.columns >= 120 ? 26 : 0), bar(view.columns >= 160 ? 20 : 0) {
    for (const auto& node : view.items()) name = std::max<int>(name, string_at(node, {"name"}).size() + 2);
    const int fixed = model + 3 * kCount + kIdle + kGpus + kUse + kMemory + kHealth + (bar ? 2 * bar + 2 : 0);
    name = std::max(8, std::min(name, view.columns - fixed));
  }

  static constexpr int kCount = 6, kIdle = 5, kGpus = 10, kUse = 5, kMemory = 11, kHealth = 14;
  int name = 32, model, bar;
};

Line& add_counts(Line& line, const Json& counts, Ink ink) {
  const auto capacity = amount_at(counts, "capacity");
  const auto allocatable = amount_at(counts, "allocatable");
  return line.right(whole_text(capacity), ClusterColumns::kCount, ink)
      .right(whole_text(allocatable), ClusterColumns::kCount, allocatable < capacity ? Ink::kYellow : ink)
      .right(whole_text(amount_at(counts, "allocated")), ClusterColumns::kCount, ink);
}

Lines node_block(const TopView& view, const ClusterColumns& columns, const Json& node, bool is_selected) {
  Line line;
  line.add(is_selected ? "▶" : " ", Ink::kBold).left(string_at(node, {"name"}), columns.name - 1, Ink::kBold);
  if (columns.model) line.add(" ").left(model_text(string_at(node, {"model"})), columns.model - 1);
  add_counts(line, node, Ink::kPlain);
  const auto idle = amount_at(node, "idle_gpus");
  line.right(whole_text(idle), ClusterColumns::kIdle, idle > 0 ? Ink::kYellow : Ink::kPlain);
  History each;
  for (const auto& gpu : at(node, {"gpus"})) each.push_back(amount_at(gpu, "utilization"));
  const int room = ClusterColumns::kGpus - 2;
  each.resize(std::min<size_t>(each.size(), room));
  line.add("  ").spark(each, static_cast<int>(each.size())).left("", room - static_cast<int>(each.size()));
  line.right(percent_text(amount_at(node, "utilization")), ClusterColumns::kUse);
  if (columns.bar) line.add(" ").bar(amount_at(node, "utilization"), columns.bar, Ink::kGreen);
  line.right(memory_text(amount_at(node, "memory_used_bytes"), amount_at(node, "memory_total_bytes")),
             ClusterColumns::kMemory);
  if (columns.bar) line.add(" ").bar(memory_part(node, node), columns.bar, Ink::kCyan);
  const auto health = string_at(node, {"health"});
  Lines lines = {line.add("  " + health, health_ink(health))};

  const auto& resources = at(node, {"resources"});
  for (const auto& item : resources.items()) {
    if (resources.size() == 1 && item.key() == "nvidia.com/gpu") break;
    add_counts(lines.emplace_back().left("   " + name_of(item.key()), columns.name + columns.model, Ink::kFaint),
               item.value(), Ink::kFaint);
  }
  for (const auto& note : strings_at(node, {"notes"})) add_wrapped(lines, note, 4, view.columns, Ink::kYellow);
  for (const auto& gpu : at(node, {"gpus"})) {
    add_fault_lines(lines, gpu, concat("GPU ", whole_text(amount_at(gpu, "index")), ": "), view.columns);
  }
  return lines;
}

}  // namespace

Table cluster_table(const TopView& view) {
  const ClusterColumns columns(view);
  Table table;
  double capacity = 0, allocated = 0;
  int unwell = 0;
  for (const auto& node : view.items()) {
    capacity += amount_at(node, "gpu_count").value_or(0);
    allocated += amount_at(node, "allocated_gpus").value_or(0);
    unwell += string_at(node, {"health"}) != "healthy";
    table.blocks.push_back(
        node_block(view, columns, node, view.is_live && std::cmp_equal(table.blocks.size(), view.selected)));
  }
  const auto count = table.blocks.size();
  table.title.add(" cluster", Ink::kBold);
  table.title.add(concat("  ", count, count == 1 ? " node, " : " nodes, ", whole_text(allocated), " of ",
                         whole_text(capacity), " GPUs allocated"));
  if (unwell) table.title.add(", ").add(concat(unwell, " unwell"), Ink::kRed);

  constexpr auto kInk = Ink::kHeading;
  auto& heading =
      table.heading.left(" NODE", columns.name, kInk).left(columns.model ? " MODEL" : "", columns.model, kInk);
  for (const auto* name : {"TOTAL", "READY", "ALLOC"}) heading.right(name, ClusterColumns::kCount, kInk);
  const int gap = columns.bar ? columns.bar + 1 : 0;
  heading.right("IDLE", ClusterColumns::kIdle, kInk).left("  EACH GPU", ClusterColumns::kGpus, kInk);
  heading.right("USE", ClusterColumns::kUse, kInk).right("MEMORY", gap + ClusterColumns::kMemory, kInk);
  heading.left("", gap, kInk).left("  HEALTH", ClusterColumns::kHealth, kInk);
  return table;
}

}  // namespace davit
