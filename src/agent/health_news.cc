#include "agent/health_news.h"

#include "cluster/event.h"
#include "plan/select.h"

namespace davit {
namespace {

constexpr const char* kHealthCondition = "GPUHealthy";

std::string event_reason(Action action) {
  constexpr const char* kReasons[] = {"GPUsHealthy", "GPUDegraded", "GPUNeedsReset", "GPUNeedsReboot",
                                      "GPUNeedsPerson"};
  return kReasons[static_cast<int>(action)];
}

std::string device_label(const Node& node, const Verdict& verdict) {
  const auto device = find_device(node, verdict.device);
  return device ? concat("GPU ", device->index(), " (", verdict.device, ")") : verdict.device;
}

std::string verdict_message(const Node& node, const Verdict& verdict) {
  return concat(device_label(node, verdict), ": ", verdict.cause, "; ", verdict.next_step);
}

bool has_alike(const Verdicts& verdicts, const Verdict& verdict, bool in_action) {
  return std::ranges::any_of(verdicts, [&](const Verdict& other) {
    return other.device == verdict.device && other.signal == verdict.signal &&
           (!in_action || other.action == verdict.action);
  });
}

Json health_condition(const Node& node, bool is_live, Verdicts verdicts) {
  constexpr size_t kMostNamed = 8;
  const auto condition = [](const char* status, const std::string& reason, const std::string& message) {
    return Json{{"status", status}, {"reason", reason}, {"message", message}};
  };
  std::ranges::stable_sort(verdicts, std::greater(), &Verdict::action);
  const auto worst = verdicts.empty() ? Action::kIgnore : verdicts[0].action;
  if (!is_live && worst < Action::kReset)
    return condition("Unknown", "DriverUnavailable", "the driver cannot be asked; see the node's events");
  Strings lines;
  for (const auto& verdict : verdicts) lines.push_back(verdict_message(node, verdict));
  bool has_unusable = false;
  for (const auto& gpu : node.gpus) {
    const bool is_described = gpu.compute_capability || node.platform == Platform::kTegra;
    const auto problem = gpu.problem.empty() && !is_described ? "NVML does not answer" : gpu.problem;
    const auto is_out = [&](const Verdict& verdict) {
      return verdict.gpu == gpu.uuid && verdict.action >= Action::kReset;
    };
    if (!is_live || problem.empty() || std::ranges::any_of(verdicts, is_out)) continue;
    lines.push_back(concat("GPU ", gpu.index, " (", gpu.uuid, "): ", problem, "; run: davit doctor"));
    has_unusable = true;
  }
  if (const auto count = lines.size(); count > kMostNamed) {
    lines.resize(kMostNamed);
    lines.push_back(concat(count - kMostNamed, " more; see: davit health"));
  }
  const auto message = lines.empty() ? "no GPU has a fault" : join(lines, " | ");
  if (worst >= Action::kReset) return condition("False", event_reason(worst), message);
  return has_unusable ? condition("False", "GPUUnusable", message) : condition("True", event_reason(worst), message);
}

}  // namespace

void HealthNews::follow(const Turn& turn) {
  if (!turn.node) return;
  const auto& node = *turn.node;
  const auto& verdicts = turn.health.verdicts;
  cluster_.set_condition(kHealthCondition, health_condition(node, turn.is_live, verdicts));
  for (const auto& verdict : verdicts) {
    // An earlier agent has told of the older ones.
    if (has_alike(told_, verdict, true) || verdict.since < started_) continue;
    cluster_.announce(event_reason(verdict.action), verdict_message(node, verdict), true);
    for_pods_.push_back(verdict);
  }
  for (const auto& verdict : told_) {
    if (has_alike(verdicts, verdict, false)) continue;
    cluster_.announce("GPUFaultOver", concat(device_label(node, verdict), ": this is over: ", verdict.cause), false);
  }
  told_ = verdicts;
  std::erase_if(for_pods_, [&](const Verdict& verdict) { return !has_alike(verdicts, verdict, true); });
  if (!for_pods_.empty()) tell_pods(turn);
}

void HealthNews::tell_pods(const Turn& turn) {
  if (telling_.valid() && telling_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  const auto& holders = turn.holders();
  if (!holders) return;
  // Reasons and messages, by namespace and pod.
  std::map<std::pair<std::string, std::string>, std::set<std::pair<std::string, std::string>>> news;
  for (const auto& verdict : std::exchange(for_pods_, {})) {
    for (const auto& holder : *holders) {
      if (verdict.device != holder.device && verdict.device != holder.gpu) continue;
      news[{holder.name_space, holder.pod}].emplace(event_reason(verdict.action), verdict_message(*turn.node, verdict));
    }
  }
  // `kubectl describe` finds a pod's events by its uid, which only the API server tells, and that may be slow.
  telling_ = std::async(std::launch::async, [this, news = std::move(news)] {
    for (const auto& [pod, events] : news) {
      std::string uid;
      try {
        uid = string_at(cluster_.get(concat("/api/v1/namespaces/", pod.first, "/pods/", pod.second)),
                        {"metadata", "uid"});
      } catch (const Error&) {  // the event is queued all the same
      }
      for (const auto& [reason, message] : events)
        cluster_.announce_about(pod_subject(pod.first, pod.second, uid), reason, message);
    }
  });
}

void HealthNews::withdraw() { cluster_.set_condition(kHealthCondition, nullptr); }

}  // namespace davit
