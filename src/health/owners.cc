#include "health/owners.h"

#include "base/file.h"
#include "host/processes.h"

namespace davit {
namespace {

std::string container_of_pid(int pid) { return container_id_in(read_value(concat("/proc/", pid, "/cgroup"))); }

/// Each engine keeps a shim or conmon above a container's processes. When that ends they fall to the host's init.
bool has_lost_its_container(int pid) {
  const auto container = container_of_pid(pid);
  for (int depth = 0; !container.empty() && depth < 64; ++depth) {
    const auto process = describe_process(concat(pid));
    if (process.parent == 1) return process.name != "conmon" && !process.name.starts_with("containerd-shim");
    pid = process.parent;
    if (container_of_pid(pid) != container) break;
  }
  return false;
}

}  // namespace

std::string container_id_in(std::string_view cgroups) {
  std::string id;
  for (auto& word : split(cgroups, "/-.:\n")) {
    if (word.size() == 64 && word.find_first_not_of("0123456789abcdef") == std::string::npos) id = std::move(word);
  }
  return id;
}

void judge_owners(Judge& judge, const Gpu& gpu, const Json& signals, const HealthPolicy& policy, bool sees_all) {
  const auto& processes = at(signals, {"processes"});
  if (!processes.is_array()) return;
  // With processes at work, what the driver uses for them cannot be told from a leak.
  int64_t unowned = sees_all && processes.empty() ? number_at(signals, {"used_bytes"}).value_or(0) : 0;
  Strings ended;
  Strings orphans;
  std::set<int> orphans_instances;
  for (const auto& process : processes) {
    const auto pid = static_cast<int>(number_at(process, {"pid"}).value_or(0));
    if (pid == 0) continue;  // there is nothing to look up
    if (describe_process(concat(pid)).name.empty()) {
      unowned += number_at(process, {"bytes"}).value_or(0);
      add_once(ended, concat(pid));
    } else if (has_lost_its_container(pid)) {
      add_once(orphans, process_label(pid));
      orphans_instances.insert(static_cast<int>(number_at(process, {"gpu_instance"}).value_or(-1)));
    }
  }
  judge.observe(gpu, "leaked-memory", unowned >> 20 >= policy.leaked_mib,
                concat(unowned >> 20, " MiB", ended.empty() ? "" : ", of the ended process " + join(ended, ", ")));
  judge.observe(gpu, "orphan-process", !orphans.empty(), join(orphans, ", "),
                {orphans_instances.size() == 1 ? *orphans_instances.begin() : -1});
}

}  // namespace davit
