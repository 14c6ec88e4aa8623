#include "diagnose/doctor_cgroup.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"

namespace davit::doctor {
namespace {

/// The folder of the process's cgroup that has `controller`; empty if it is not in sight.
Path cgroup_of(int pid, const std::string& controller) {
  const bool is_v2 = exists("/sys/fs/cgroup/cgroup.controllers");
  for (const auto& line : split(read_value(concat("/proc/", pid, "/cgroup")), "\n")) {
    const auto [controllers, path] = cut(cut(line, ":").second, ":");
    if (is_v2 ? !controllers.empty() : !contains(split(controllers, ","), controller)) continue;
    auto folder = concat("/sys/fs/cgroup/", controllers, path);
    if (contains(split(read_value(under(folder, "cgroup.procs")), "\n"), concat(pid))) return folder;
  }
  return {};
}

}  // namespace

// Version 2 keeps its rules in a program, so a child joins the cgroup and asks the kernel.
std::optional<Strings> denied_nodes(int pid, const Root& root, const Strings& nodes) {
  const auto cgroup = cgroup_of(pid, "devices");
  const Fd members = cgroup.empty() ? Fd() : Fd::open(under(cgroup, "cgroup.procs"), O_WRONLY);
  if (!members || has_substring(read_value(under(cgroup, "cgroup.events")), "frozen 1")) return std::nullopt;
  const Child child("the device cgroup's check", [&] {
    if (::write(members.get(), "0", 1) != 1) return;
    for (const auto& path : nodes) {
      const bool is_denied = ::access(root.find(path).proc_path().c_str(), R_OK | W_OK) != 0 && errno == EPERM;
      if (::write(STDOUT_FILENO, is_denied ? "d" : "a", 1) != 1) break;
    }
  });
  const auto verdicts = child.output().read_all(kMiB, "a pipe");
  if (verdicts.size() != nodes.size()) return std::nullopt;
  Strings denied;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (verdicts[i] == 'd') denied.push_back(nodes[i]);
  }
  return denied;
}

bool lost_process_to_oom(int pid) {
  const auto cgroup = cgroup_of(pid, "memory");
  for (const auto* file : {"memory.events", "memory.oom_control"}) {
    for (const auto& line : split(cgroup.empty() ? "" : read_value(under(cgroup, file)), "\n")) {
      if (line.starts_with("oom_kill ") && line != "oom_kill 0") return true;
    }
  }
  return false;
}

}  // namespace davit::doctor
