#include "maintenance/rollout_status.h"

#include "maintenance/census.h"

namespace davit {
namespace {

void describe_order(const WorkOrder& order, const std::optional<NodeReport>& report, NodeProgress& row) {
  const bool is_heard = report && report->order == order.id;
  row.since = order.since;
  std::string detail = "the node's agent has not answered";
  if (order.phase == Phase::kStuck) {
    row.state = "stuck";
    detail = order.note;
  } else if (order.has_begun()) {
    row.state = order.is_rollback ? "rolling-back" : is_repair(order.work) ? "repairing" : "working";
    if (is_heard) detail = report->step;
  } else {
    row.state = "draining";
    if (is_heard) {
      detail = concat(order.phase == Phase::kEvict ? "evicting "
                      : order.evict_at             ? concat("waiting until ", utc_text(order.evict_at), " for ")
                                                   : "waiting for ",
                      order.work == Work::kReboot ? "its pods" : join(report->pods, ", "));
    }
  }
  row.detail = concat(order.title(), detail.empty() ? "" : ": ", detail);
}

NodeProgress progress_of(const MaintenanceNode& node, const MaintenanceConfig& config, const Census& census,
                         int64_t now) {
  const auto& record = node.marks.record;
  const auto* pool = config.pool_of(node.labels);
  const auto due = work_due(node, config, census, now);
  NodeProgress row;
  row.node = node.name;
  row.pool = pool ? pool->name : "";
  row.driver = node.report ? node.report->driver : "";
  row.wanted = pool ? pool->driver.version : "";
  if (node.is_unreadable) {
    row.state = "stuck";
    row.detail = concat("the annotation ", kMaintenanceAnnotation, " is damaged or from a later davit");
  } else if (record.order) {
    describe_order(*record.order, node.report, row);
  } else if (pool && pool->driver == record.halt) {
    row.state = "rolled-back";
    row.detail = record.halt_reason;
    row.since = record.last.time;
  } else if (due.order.work != Work::kNone &&
             (due.order.work != Work::kValidate || record.last.ending != Ending::kFailed)) {
    const auto why = !due.held_by.empty() ? due.held_by
                     : config.dry_run     ? "repair.dryRun is set"
                                          : why_queued(due.order, node, config, census);
    row.state = due.held_by.empty() && !config.dry_run ? "queued" : "held";
    row.detail = concat(due.order.title(), why.empty() ? "" : ": ", why);
  } else if (due.order.work == Work::kValidate) {
    row.state = "failed";
    row.detail = record.last.message;
    row.since = record.last.time;
  } else {
    const bool can_install = node.report && node.report->installs;
    row.state = pool && can_install ? "current" : "unmanaged";
    if (pool && !can_install) row.detail = "its agent has neither driver.installCommand nor driver.container";
    if (is_repair(record.last.work) && record.last.ending == Ending::kFailed) {
      row.detail =
          concat("a ", name_of(record.last.work), " failed at ", utc_text(record.last.time), ": ", record.last.message);
    }
  }
  return row;
}

}  // namespace

std::vector<NodeProgress> rollout_status(const std::vector<MaintenanceNode>& nodes, const MaintenanceConfig& config,
                                         int64_t now) {
  Census census;
  for (const auto& node : nodes) census.add(node, now);
  census.add_stored_halts(config);
  std::vector<NodeProgress> rows;
  rows.reserve(nodes.size());
  for (const auto& node : nodes) rows.push_back(progress_of(node, config, census, now));
  return rows;
}

}  // namespace davit
