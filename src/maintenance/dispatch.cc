#include "maintenance/dispatch.h"

#include "maintenance/drain.h"

namespace davit {
namespace {

class Dispatcher {
 public:
  Dispatcher(const MaintenanceNode& node, const NodePods& pods, const MaintenanceConfig& config, const Census& census,
             int64_t now)
      : node_(node), pods_(pods), config_(config), census_(census), now_(now) {
    move_.marks = node.marks;
  }

  Move run() && {
    if (node_.is_unreadable) {
      tell("UpkeepWaits", concat("the annotation ", kMaintenanceAnnotation, " is damaged or from a later davit"), true);
    } else if (tidy(); move_.marks == node_.marks) {
      const auto& order = node_.marks.record.order;
      !order ? consider() : order->has_begun() ? see_through(*order) : prepare(*order);
    }
    if (!node_.is_unreadable) guard_from_autoscalers();
    return std::move(move_);
  }

 private:
  MaintenanceRecord& record() { return move_.marks.record; }

  /// The event's reason starts with the kind of work, so that one can be listed without the others.
  void tell(const WorkOrder& order, const char* event, const std::string& message, bool is_warning = false) {
    const auto* kind = is_repair(order.work) ? "Repair" : order.work == Work::kDriver ? "Driver" : "Validation";
    tell(concat(kind, event), concat("the ", order.title(), " ", message), is_warning);
  }
  void tell(std::string reason, std::string message, bool is_warning) {
    move_.news = {std::move(reason), std::move(message), is_warning};
  }

  /// Follows what people have done.
  void tidy() {
    auto& marks = move_.marks;
    auto& order = record().order;
    // A cordon that someone lifts and sets again is theirs.
    record().cordoned &= marks.cordoned;
    const auto is_halted_pool = [&](const DriverPool& pool) { return pool.driver == record().halt; };
    if (marks.retry || (!order && std::ranges::none_of(config_.pools, is_halted_pool))) {
      record().halt = {};
      record().halt_reason.clear();
    }
    if (std::exchange(marks.retry, false)) {
      record().last = {};
      // A new id has the agent try afresh.
      if (order && order->phase == Phase::kStuck) release();
    }
    if (!order) release();
    // After the clock was set back, each wait starts again and does not grow by the step. Controllers' clocks differ.
    constexpr int64_t kSkew = 60;
    if (record().last.time > now_ + kSkew) record().last.time = now_;
    if (order && order->since > now_ + kSkew) {
      if (order->evict_at != 0) order->evict_at -= order->since - now_;
      order->since = now_;
    }
  }

  /// A guard that somebody else has set is theirs, and stays.
  void guard_from_autoscalers() {
    auto& present = move_.marks.guards;
    if (!record().order) {
      for (const auto& guard : std::exchange(record().guards, {})) present.erase(guard);
      return;
    }
    for (const auto* guard : kAutoscalerGuards) {
      if (present.insert(guard).second) add_once(record().guards, guard);
    }
  }

  void release() {
    if (std::exchange(record().cordoned, false)) move_.marks.cordoned = false;
    move_.marks.tainted = false;
    record().taint.clear();
    record().order.reset();
    give_notice({}, 0);
  }

  void end(const WorkOrder& order, Ending ending, const std::string& message) {
    record().last = {order.work, ending, now_, order.gpus, message};
    release();
  }

  void issue(WorkOrder order) {
    // By the clock, so that an id is not used again even if the record is lost.
    order.id = record().last_id = std::max(now_, record().last_id + 1);
    order.since = now_;
    const auto key = config_.keys.taint == kMaintenanceTaint ? "" : config_.keys.taint;
    record().taint = node_.marks.tainted ? node_.marks.record.taint : key;
    move_.marks.tainted = true;
    if (order.cordons() && !move_.marks.cordoned) {
      move_.marks.cordoned = record().cordoned = true;
    }
    record().order = std::move(order);
  }

  void start(const WorkOrder& order) {
    issue(order);
    tell(order, "Started", "starts: " + order.cause);
  }

  void give_notice(const NodePods& leaving, int64_t time) {
    move_.notices.clear();
    for (auto pod : pods_) {
      const bool is_meant = time != 0 && std::ranges::find(leaving, pod.uid, &NodePod::uid) != leaving.end();
      const auto wanted = is_meant ? utc_text(time) : "";
      if (std::exchange(pod.evict_at, wanted) != wanted && !pod.is_leaving) move_.notices.push_back(std::move(pod));
    }
  }

  void consider() {
    const auto due = work_due(node_, config_, census_, now_);
    const auto& order = due.order;
    if (order.work == Work::kNone) {
      if (!config_.repairs || !node_.report || node_.report->unmet.empty()) return;
      // The pods are listed only for a dry run.
      return config_.dry_run
                 ? tell("RepairDryRun", describe_unmet_reboot(node_, pods_, config_), true)
                 : tell("RepairWaits",
                        concat(node_.report->unmet, " needs a reboot, and repair.rebootCommand is not set"), true);
    }
    const auto why = due.held_by.empty() && !config_.dry_run ? why_queued(order, node_, config_, census_) : due.held_by;
    if (!why.empty()) {
      // In a rollout, waiting is the usual state of thousands of nodes.
      if (order.work != Work::kDriver) tell(order, "Waits", "waits: " + why, !due.held_by.empty());
    } else if (config_.dry_run) {
      tell(order, "DryRun", concat("would start: ", order.cause, "; ", describe_dry_run(order, node_, pods_, config_)));
    } else {
      start(order);
    }
  }

  void prepare(WorkOrder order) {
    const auto due = work_due(node_, config_, census_, now_);
    const auto why = config_.dry_run ? "repair.dryRun is set" : due.held_by;
    if (!node_.report || due.order.work == Work::kNone || due.order.is_idle != order.is_idle || !why.empty()) {
      release();
      return tell(order, "Withdrawn", "is withdrawn: " + (why.empty() ? "it is no longer needed" : why));
    }
    if (due.order.work != order.work || due.order.gpus != order.gpus || due.order.to != order.to) {
      release();
      // It keeps its place in the budget, unless it is to wait for a new driver's first node.
      if (due.order.work != Work::kDriver) start(due.order);
      return;
    }
    const auto& report = *node_.report;
    const bool is_overdue = now_ >= order.since + config_.drain_timeout;
    if (report.order != order.id) {
      if (is_overdue) postpone(order, "the node's agent did not answer");
      return;
    }
    const auto drain = plan_drain(order, node_, pods_, config_);
    const auto& jobs = drain.jobs;
    const auto leaving = jobs.empty() ? drain.monitors : jobs;
    const bool for_driver = order.work == Work::kDriver;
    const bool only_waits = for_driver && !config_.evicts_for_driver && !jobs.empty();
    if (!drain.blockers.empty() && !only_waits) {
      // As with kubectl drain, no pod is evicted while one of these would keep the work from starting anyway.
      const auto waiting = concat("waits for ", describe_blockers(drain.blockers));
      const auto notice = for_driver ? config_.wait_for_jobs.value_or(0) : 0;
      if (now_ >= order.since + notice + config_.drain_timeout) return postpone(order, "it " + waiting, "");
      order.phase = Phase::kNotice;
      order.evict_at = 0;
      tell(order, "Waits", waiting, true);
    } else if (leaving.empty()) {
      order.phase = Phase::kWork;
      order.since = now_;
      order.boot = report.boot;
      order.gpu_count = report.gpu_count;
      order.evict_at = 0;
    } else if (jobs.empty() && order.phase == Phase::kNotice) {
      // A monitor never ends by itself, and has nothing to save.
      order.phase = Phase::kEvict;
      order.since = order.evict_at = now_;
    } else if (only_waits) {
      order.evict_at = 0;
      tell(order, "Waits", concat("waits for the end of ", pod_names(leaving)));
    } else if (order.evict_at == 0 && !jobs.empty()) {
      order.phase = Phase::kNotice;
      order.evict_at = now_ + (for_driver ? config_.wait_for_jobs.value_or(config_.notice) : config_.notice);
      tell(order, "Notice", concat("will evict at ", utc_text(order.evict_at), ": ", pod_names(leaving)));
    } else if (order.phase == Phase::kNotice && now_ >= order.evict_at) {
      order.phase = Phase::kEvict;
      order.since = now_;
    } else if (order.phase == Phase::kEvict) {
      if (is_overdue) return postpone(order, concat(pod_names(leaving), " did not leave in time"));
      std::ranges::copy_if(leaving, std::back_inserter(move_.evictions),
                           [](const NodePod& pod) { return !pod.is_leaving; });
    }
    give_notice(leaving, order.evict_at);
    record().order = order;
  }

  void postpone(const WorkOrder& order, const std::string& why,
                const char* advice = "; check the pods' disruption budgets") {
    end(order, Ending::kPostponed, why);
    tell(order, "Postponed", concat("is put off, as ", why, advice), true);
  }

  void see_through(const WorkOrder& order) {
    const auto* report = node_.report && node_.report->order == order.id ? &*node_.report : nullptr;
    const auto ending = report ? report->ending : Ending::kNone;
    if (report && report->released && order.work == Work::kDriver) move_.marks.container = order.goal().tag;
    if (ending == Ending::kDone) return finish(order);
    if (order.phase == Phase::kStuck) return reconsider(order);
    if (ending != Ending::kFailed && now_ < order.since + config_.work_timeout) return;

    const auto why = ending == Ending::kFailed ? report->message : "the node did not finish within repair.workTimeout";
    if (order.work == Work::kDriver && !order.is_rollback) {
      // A node that lost its driver tries its old one, which must not displace the halt of the new.
      if (record().halt.version.empty() || order.to != order.from) {
        record().halt = order.to;
        record().halt_reason = why;
      }
      if (!order.from.version.empty() && order.from != order.to) return roll_back(order, why);
    } else if (order.work != Work::kDriver && ending == Ending::kFailed) {
      // The GPUs at fault have a verdict that keeps them out, and the others can serve.
      end(order, Ending::kFailed, why);
      return tell(order, "Failed", "failed: " + why, true);
    }
    auto stuck = order;
    stuck.phase = Phase::kStuck;
    stuck.since = now_;
    stuck.note = why;
    record().order = stuck;
    tell(order, "Stuck",
         concat("failed: ", why, "; the node stays out until you annotate it with ", kRetryAnnotation, "=true"), true);
  }

  void roll_back(const WorkOrder& order, const std::string& why) {
    auto back = order;
    back.is_rollback = true;
    issue(back);
    tell(order, "Halted",
         concat("failed: ", why, "; the rollout is halted, and the node goes back to ", order.from.name()), true);
  }

  void finish(const WorkOrder& order) {
    end(order, order.is_rollback ? Ending::kFailed : Ending::kDone, order.is_rollback ? record().halt_reason : "");
    if (config_.startup_taint && !is_repair(order.work)) move_.marks.unvalidated = false;
    if (order.goal() == record().halt) record().halt = {};
    tell(order, "Done", "is done, and the node is back in service");
  }

  /// Another version for the pool is another chance for a node that one has stranded.
  void reconsider(const WorkOrder& order) {
    const auto due = work_due(node_, config_, census_, now_);
    const auto* pool = config_.pool_of(node_.labels);
    const bool has_moved_on = order.work == Work::kDriver && pool && pool->driver != order.to &&
                              due.order.work == Work::kDriver && due.order.to == pool->driver;
    if (has_moved_on && due.held_by.empty() && !config_.dry_run && (due.order.is_idle || !order.is_idle)) {
      start(due.order);
    }
  }

  const MaintenanceNode& node_;
  const NodePods& pods_;
  const MaintenanceConfig& config_;
  const Census& census_;
  const int64_t now_;
  Move move_;
};

}  // namespace

bool needs_pods(const MaintenanceNode& node, const MaintenanceConfig& config) {
  const auto& order = node.marks.record.order;
  if (order) return !order->has_begun();
  if (!config.dry_run || !node.report) return false;
  const auto* pool = node.report->installs ? config.pool_of(node.labels) : nullptr;
  return (config.repairs && (node.report->need != Work::kNone || !node.report->unmet.empty())) ||
         (pool && pool->driver != DriverChoice{node.report->driver, node.marks.container});
}

Move next_move(const MaintenanceNode& node, const NodePods& pods, const MaintenanceConfig& config, const Census& census,
               int64_t now) {
  return Dispatcher(node, pods, config, census, now).run();
}

}  // namespace davit
