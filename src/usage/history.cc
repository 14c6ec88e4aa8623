#include "usage/history.h"

namespace davit {

DAVIT_JSON_STRUCT(HistoryRow, name_space, pod, model, labels, from, to, held, used, idle, unknown)
DAVIT_JSON_STRUCT(UseHistory, rows, begins)

namespace {

constexpr int64_t kDay = 86400;
constexpr size_t kMaxLabelBytes = 512;

/// The row of that day and those names, made if there is none.
HistoryRow& row_for(std::vector<HistoryRow>& rows, const HistoryRow& names) {
  for (auto row = rows.rbegin(); row != rows.rend() && row->to / kDay == names.to / kDay; ++row) {
    if (row->pod == names.pod && row->name_space == names.name_space && row->model == names.model) return *row;
  }
  return rows.emplace_back(HistoryRow{names.name_space, names.pod, names.model, {}, names.from, names.to});
}

void add_to(std::vector<HistoryRow>& rows, const HistoryRow& part) {
  auto& row = row_for(rows, part);
  row.from = std::min(row.from, part.from);
  row.to = std::max(row.to, part.to);
  for (const auto member : {&HistoryRow::held, &HistoryRow::used, &HistoryRow::idle, &HistoryRow::unknown})
    row.*member += part.*member;
  if (!part.labels.empty()) row.labels = part.labels;
}

/// The older half loses its pods' names, and if that is too little the oldest rows go.
void make_room(UseHistory& history) {
  auto old = std::exchange(history.rows, {});
  for (size_t i = 0; i < old.size(); ++i) {
    if (i < old.size() / 2) {
      old[i].pod.clear();
      old[i].labels.clear();
      add_to(history.rows, old[i]);
    } else {
      history.rows.push_back(std::move(old[i]));
    }
  }
  if (history.rows.size() <= UseHistory::kMaxRows * 9 / 10) return;
  const auto first_kept = history.rows.begin() + UseHistory::kMaxRows / 10;
  history.begins = (std::prev(first_kept)->to / kDay + 1) * kDay;
  history.rows.erase(history.rows.begin(), first_kept);
}

/// Without those that a controller gives each pod, and within a size.
k8s::Labels worth_keeping(const k8s::Labels& labels) {
  k8s::Labels kept;
  size_t bytes = 0;
  for (const auto& [key, value] : labels) {
    if (key.ends_with("-hash") || key.ends_with("uid") || bytes + key.size() + value.size() > kMaxLabelBytes) continue;
    bytes += key.size() + value.size();
    kept[key] = value;
  }
  return kept;
}

}  // namespace

void UseHistory::add(const Snapshot& snapshot, const std::map<std::string, k8s::Labels>& labels, double seconds,
                     int64_t now) {
  if (begins == 0) begins = now;
  for (const auto& gpu : snapshot.gpus) {
    for (const auto& device : gpu.devices) {
      const auto holders = std::max<double>(1, std::ranges::count_if(device.tenants, &TenantUse::is_allocated));
      for (const auto& tenant : device.tenants) {
        if (tenant.owner.pod.empty()) continue;
        const auto own = labels.find(concat(tenant.owner.name_space, "/", tenant.owner.pod));
        const double held = tenant.is_allocated ? seconds * device.share / holders : 0;
        add_to(rows,
               {tenant.owner.name_space, tenant.owner.pod, gpu.gpu->name,
                own == labels.end() ? k8s::Labels() : worth_keeping(own->second), now - static_cast<int64_t>(seconds),
                now, held, tenant.utilization.value_or(0) * device.share * seconds,
                tenant.utilization && tenant.idle_seconds > 0 ? held : 0, tenant.utilization ? 0 : held});
      }
    }
  }
  if (rows.size() > kMaxRows) make_room(*this);
}

std::vector<HistoryRow> UseHistory::since(int64_t time) const {
  std::vector<HistoryRow> kept;
  for (const auto& row : rows) {
    if (row.to <= time) continue;
    auto& part = kept.emplace_back(row);
    if (row.from >= time) continue;
    const double share = static_cast<double>(row.to - time) / static_cast<double>(row.to - row.from);
    for (const auto member : {&HistoryRow::held, &HistoryRow::used, &HistoryRow::idle, &HistoryRow::unknown})
      part.*member *= share;
    part.from = time;
  }
  return kept;
}

}  // namespace davit
