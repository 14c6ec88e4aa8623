#include "host/processes.h"

#include <functional>

#include "base/file.h"

namespace davit {
namespace {

/// By its name below /dev, which is the same in a container.
std::vector<int> processes_with_node(const std::function<bool(const std::string&)>& is_meant) {
  std::vector<int> pids;
  for (const auto& entry : list_folder("/proc")) {
    const auto pid = parse_number(entry);
    const auto folder = concat("/proc/", entry, "/fd");
    const auto is_node = [&](const std::string& fd) {
      const auto name = cut(read_link(under(folder, fd)).value_or(""), "/dev/").second;
      return !name.empty() && is_meant(name);
    };
    if (pid && std::ranges::any_of(list_folder(folder), is_node)) pids.push_back(*pid);
  }
  return pids;
}

void add_hidden_processes(const Json& used, GpuActivity& activity) {
  // An idle GPU or MIG instance has less than this in use, and a CUDA context with any data has more.
  constexpr uint64_t kIdleBytes = 256 * kMiB;
  for (const auto& part : used) {
    const GpuActivity::Process hidden{0, part.value("bytes", uint64_t{0}), part.value("gpu_instance", -1), false};
    if (hidden.bytes >= kIdleBytes &&
        std::ranges::count(activity.processes, hidden.gpu_instance, &GpuActivity::Process::gpu_instance) == 0)
      activity.processes.push_back(hidden);
  }
}

}  // namespace

bool is_in_initial_pid_namespace() {
  constexpr ino_t kInitial = 0xeffffffc;  // the kernel's PROC_PID_INIT_INO
  const auto status = status_of("/proc/self/ns/pid");
  return status && status->st_ino == kInitial;
}

ProcessInfo describe_process(const std::string& pid) {
  const auto stat = read_value(concat("/proc/", pid, "/stat"));
  // The name may hold blanks and brackets.
  const auto name_start = stat.find('(');
  const auto name_end = stat.rfind(')');
  if (name_end == std::string::npos || name_start > name_end) return {};
  const auto fields = split(stat.substr(name_end + 1), " ");
  if (fields.size() < 20 || fields[0] == "Z") return {};
  return {stat.substr(name_start + 1, name_end - name_start - 1), parse_number(fields[1]).value_or(0),
          parse_number<uint64_t>(fields[19]).value_or(0)};
}

std::string process_label(int pid) {
  if (pid == 0) return "a process outside this pid namespace";
  const auto name = describe_process(concat(pid)).name;
  return concat("process ", pid, name.empty() ? "" : concat(" (", printable(name), ")"));
}

std::vector<int> processes_holding(const std::vector<const Gpu*>& gpus) {
  Strings names;
  for (const auto* gpu : gpus) names.push_back(concat("nvidia", gpu->minor.value_or(-1)));
  return processes_with_node([&](const std::string& name) { return contains(names, name); });
}

std::vector<int> processes_holding_driver(bool in_container) {
  const Strings daemons = {"nvidia-persiste", "nv-fabricmanage", "nvidia-gridd", "nvidia-topology"};
  auto pids = processes_with_node([](const std::string& name) { return name.starts_with("nvidia"); });
  std::erase_if(pids, [&](int pid) { return in_container && contains(daemons, describe_process(concat(pid)).name); });
  return pids;
}

std::vector<GpuActivity> read_activity(const Host& host, const Strings& uuids, const Settings& settings) {
  Strings names;
  for (const auto& uuid : uuids) names.push_back(nvml_name(host, uuid));
  std::vector<GpuActivity> all;
  for (const auto& line : call_nvml(find_nvml(host.driver, settings), "activity", names)) {
    auto& activity = all.emplace_back();
    activity.compute_mode = number_at(line, {"compute_mode"}).value_or(0);
    for (const auto& entry : at(line, {"processes"})) {
      const GpuActivity::Process process{entry.value("pid", 0), entry.value("bytes", uint64_t{0}),
                                         entry.value("gpu_instance", -1), entry.value("draws", 0) != 0};
      // One that both computes and draws is listed twice.
      const auto is_same = [&](const auto& other) {
        return other.pid == process.pid && other.gpu_instance == process.gpu_instance;
      };
      if (std::ranges::none_of(activity.processes, is_same)) activity.processes.push_back(process);
    }
    // Under WSL the memory in use is mostly that of Windows' desktop.
    if (host.platform == Platform::kLinux && !is_in_initial_pid_namespace())
      add_hidden_processes(at(line, {"used"}), activity);
  }
  return all;
}

}  // namespace davit
