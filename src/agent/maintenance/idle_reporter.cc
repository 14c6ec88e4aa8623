#include "agent/maintenance/idle_reporter.h"

namespace davit {
namespace {

/// A pod is as idle as its busiest GPU, and not at all if the use of one is unknown.
IdleReport idle_pods(const Snapshot& snapshot) {
  IdleReport pods;
  for (const auto& gpu : snapshot.gpus) {
    for (const auto& device : gpu.devices) {
      for (const auto& tenant : device.tenants) {
        if (tenant.owner.pod.empty()) continue;
        const auto seconds = static_cast<int64_t>(tenant.utilization ? tenant.idle_seconds.value_or(0) : 0);
        auto& least = pods.try_emplace(concat(tenant.owner.name_space, "/", tenant.owner.pod), seconds).first->second;
        least = std::min(least, seconds);
      }
    }
  }
  return pods;
}

}  // namespace

Requeue IdleReporter::reconcile(const Context& context) {
  const auto config = read_idle_config({context.config.idle, "idle"});
  auto pods = config.namespaces.empty() || !context.allocations ? IdleReport() : idle_pods(*exporter_.snapshot());
  std::erase_if(pods, [&](const auto& item) {
    const auto* policy = config.policy_of(cut(item.first, "/").first);
    return !policy || item.second < policy->after;
  });
  // A pod that is kept stays in the report for days, so the report is renewed ever more slowly.
  const auto is_news = [&](const auto& item) {
    const auto known = reported_.find(item.first);
    return known == reported_.end() || item.second < known->second ||
           item.second - known->second >= std::clamp<int64_t>(known->second / 30, 4, 600);
  };
  if (pods.size() != reported_.size() || std::ranges::any_of(pods, is_news)) reported_ = pods;
  cluster_.annotate(kIdleReportAnnotation, reported_.empty() ? Json() : Json(to_annotation(reported_)));
  return {};
}

}  // namespace davit
