#include "maintenance/drain.h"

namespace davit {
namespace {

/// More than a node runs, so that a dry run names every pod.
constexpr size_t kAllPods = 256;

std::string describe_steps(const WorkOrder& order, const MaintenanceNode& node, const NodePods& pods,
                           const MaintenanceConfig& config) {
  auto drain = plan_drain(order, node, pods, config);
  const auto is_blocker = [&](const NodePod& pod) {
    return std::ranges::count(drain.blockers, pod.uid, &NodePod::uid) > 0;
  };
  const bool only_waits = order.work == Work::kDriver && !config.evicts_for_driver;
  auto text = concat("it would ", order.cordons() ? "taint and cordon" : "taint", " the node; ");
  if (only_waits) return concat(text, "it would wait for the end of ", pod_names(drain.jobs, kAllPods));
  if (!drain.blockers.empty()) text += concat("it would wait for ", describe_blockers(drain.blockers), "; ");
  drain.jobs.insert(drain.jobs.end(), drain.monitors.begin(), drain.monitors.end());
  std::erase_if(drain.jobs, is_blocker);
  return concat(text, "it would evict ", pod_names(drain.jobs, kAllPods));
}

std::string describe_reboot(const MaintenanceNode& node, const NodePods& pods, const MaintenanceConfig& config) {
  WorkOrder reboot;
  reboot.work = Work::kReboot;
  return describe_steps(reboot, node, pods, config);
}

}  // namespace

Drain plan_drain(const WorkOrder& order, const MaintenanceNode& node, const NodePods& pods,
                 const MaintenanceConfig& config) {
  Drain drain;
  // An agent gets no eviction outside the budget by saying that it has no driver.
  if (!node.report || order.work == Work::kValidate || (order.is_idle && !node.marks.unvalidated)) return drain;
  // An agent names the pods for a rollout only once there is an order, which a dry run never issues.
  const bool goes_by_spec = order.work == Work::kDriver && !node.marks.record.order;
  for (const auto& pod : pods) {
    const bool is_reboot = order.work == Work::kReboot;
    const bool is_job = is_reboot      ? !pod.stays_for_reboot
                        : goes_by_spec ? pod.asks_for_gpu
                                       : contains(node.report->pods, pod.id());
    const bool is_monitor = !is_job && !is_reboot && contains(node.report->monitors, pod.id());
    if ((!is_job && !is_monitor) || pod.is_static || pod.is_davits) continue;
    (is_job ? drain.jobs : drain.monitors).push_back(pod);
    auto blocker = pod;
    blocker.is_bare &= !config.evicts_bare_pods;
    blocker.has_local_data &= !config.evicts_empty_dir;
    if (!pod.is_leaving && (blocker.is_bare || blocker.has_local_data)) drain.blockers.push_back(std::move(blocker));
  }
  return drain;
}

std::string pod_names(const NodePods& pods, size_t most) {
  Strings names;
  for (size_t i = 0; i < std::min(pods.size(), most); ++i) names.push_back(pods[i].id());
  if (pods.size() > most) names.push_back(concat("and ", pods.size() - most, " more"));
  return names.empty() ? "no pod" : join(names, ", ");
}

std::string describe_blockers(const NodePods& blockers) {
  Strings parts, settings;
  for (const auto& [flag, loss, setting] :
       {std::tuple(&NodePod::is_bare, " (no controller)", "repair.evictBarePods"),
        std::tuple(&NodePod::has_local_data, " (data in an emptyDir)", "repair.evictEmptyDir")}) {
    NodePods alike;
    std::ranges::copy_if(blockers, std::back_inserter(alike), flag);
    if (alike.empty()) continue;
    parts.push_back(pod_names(alike, kAllPods) + loss);
    settings.emplace_back(setting);
  }
  return concat(join(parts, " and "), ", which you can delete, or give up with ", join(settings, " and "));
}

std::string describe_dry_run(const WorkOrder& order, const MaintenanceNode& node, const NodePods& pods,
                             const MaintenanceConfig& config) {
  auto text = describe_steps(order, node, pods, config);
  if (order.work != Work::kReset || !node.report) return text;
  if (node.report->can_reboot)
    text += "; if the reset fails, the node would be rebooted: " + describe_reboot(node, pods, config);
  return node.report->unmet.empty() ? text : concat(text, "; ", describe_unmet_reboot(node, pods, config));
}

std::string describe_unmet_reboot(const MaintenanceNode& node, const NodePods& pods, const MaintenanceConfig& config) {
  return concat(
      node.report.value_or(NodeReport()).unmet,
      " needs a reboot, which would start once repair.rebootCommand is set: ", describe_reboot(node, pods, config));
}

}  // namespace davit
