#include "health/owners.h"

#include "host/processes.h"

namespace davit {
namespace {

std::string innermost_container_of(int pid) {
  const auto containers = containers_of(pid);
  return containers.empty() ? "" : containers.back().id;
}

/// Each engine keeps a shim or conmon above a container's processes. When that ends they fall to the host's init.
bool has_lost_its_container(int pid) {
  const auto container = innermost_container_of(pid);
  for (int depth = 0; !container.empty() && depth < 64; ++depth) {
    const auto process = describe_process(concat(pid));
    if (process.parent == 1) return process.name != "conmon" && !process.name.starts_with("containerd-shim");
    pid = process.parent;
    if (innermost_container_of(pid) != container) break;
  }
  return false;
}

}  // namespace

void evaluate_owners(HealthEvaluator& evaluator, const Gpu& gpu, const HealthSignals& signals,
                     const HealthPolicy& policy, bool sees_all) {
  if (!signals.processes) return;
  const auto& processes = *signals.processes;
  // With processes at work, what the driver uses for them cannot be told from a leak.
  int64_t unowned = sees_all && processes.empty() ? signals.used_bytes.value_or(0) : 0;
  Strings ended;
  Strings orphans;
  std::set<int> orphans_instances;
  for (const auto& process : processes) {
    const int pid = process.pid;
    if (pid == 0) continue;  // there is nothing to look up
    if (describe_process(concat(pid)).name.empty()) {
      unowned += process.bytes.value_or(0);
      add_once(ended, concat(pid));
    } else if (has_lost_its_container(pid)) {
      add_once(orphans, process_label(pid));
      orphans_instances.insert(process.gpu_instance);
    }
  }
  evaluator.observe(gpu, "leaked-memory", unowned >> 20 >= policy.leaked_mib,
                    concat(unowned >> 20, " MiB", ended.empty() ? "" : ", of the ended process " + join(ended, ", ")));
  evaluator.observe(gpu, "orphan-process", !orphans.empty(), join(orphans, ", "),
                    {orphans_instances.size() == 1 ? *orphans_instances.begin() : -1});
}

}  // namespace davit
