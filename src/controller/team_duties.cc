#include "controller/team_duties.h"

#include "controller/idle_reclaimer.h"
#include "controller/webhook.h"
#include "k8s/paths.h"

namespace davit {

void run_team_duties(const ControllerOptions& options, const EventFd& stop, const std::function<bool()>& is_leader,
                     const std::function<std::shared_ptr<const MaintenanceConfig>()>& repair_config) {
  const bool reclaims = !options.idle.namespaces.empty();
  if (!options.admits && !reclaims) return;
  ApiClient api(options.credentials, stop);
  const ObjectCache<k8s::Node> node_cache(options, k8s::paths::nodes(), read_gpu_node);
  std::optional<ObjectCache<GpuPod>> pod_cache;
  Webhook webhook(options, api, node_cache);
  PodEvents events(api);
  IdleReclaimer reclaimer(options.idle, api, events, is_leader);
  LoggedProblem registration("the admission webhook"), problem("the pods of GPU nodes");
  const auto attempt = [&](LoggedProblem& log, const auto& action) {
    try {
      action();
      log.note({});
    } catch (const Error& error) {
      if (!stop.is_set()) log.note(one_line(error));
    }
  };
  for (int turn = 0; options.back_off(stop, std::chrono::milliseconds(500)); ++turn) {
    const auto nodes = node_cache.entries();
    if (!nodes) continue;
    if (options.admits) attempt(registration, [&] { webhook.reconcile(*nodes); });
    const bool has_caps = options.admits && largest_capped_mib(*nodes) > 0;
    // A watch of every pod is costly, so only a leader with work to do has one.
    if (!is_leader() || (!has_caps && !reclaims)) {
      pod_cache.reset();
      continue;
    }
    if (!pod_cache)
      pod_cache.emplace(options, k8s::paths::live_pods(),
                        [&](const Json& object) { return read_gpu_pod(object, options.name_space); });
    attempt(problem, [&] {
      if (has_caps) webhook.annotate_nodes(*nodes);
      const auto pods = turn % 6 == 0 ? pod_cache->entries() : std::nullopt;
      if (!pods) return;
      if (has_caps) Webhook::flag_pods(*nodes, *pods, events);
      if (const auto repair = repair_config(); repair && reclaims) reclaimer.pass(*nodes, *pods, *repair);
      events.end_pass();
    });
  }
}

}  // namespace davit
