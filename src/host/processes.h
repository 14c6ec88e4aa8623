#pragma once

// Processes of the host, and what they do with its GPUs.

#include "host/cgroups.h"
#include "host/nvml.h"

namespace davit {

struct ProcessInfo {
  std::string name;  ///< empty if there is no such process
  int parent = 0;
  uint64_t start_time = 0;  ///< tells it from a later one with the same pid
};
/// `pid` may be `self`.
ProcessInfo describe_process(const std::string& pid);

/// The driver lists only the processes of the caller's pid namespace, and so all of them only in the initial one.
bool is_in_initial_pid_namespace();

/// `process 812 (python)`. Pid 0 stands for one that this pid namespace hides.
std::string process_label(int pid);

/// Those that have the node of any of them open.
std::vector<int> processes_holding(const std::vector<const Gpu*>& gpus);

/// Those that keep the module from being unloaded. A driver container's own daemons end with it.
std::vector<int> processes_holding_driver(bool in_container);

struct GpuActivity {
  struct Process {
    int pid;
    uint64_t bytes;
    int gpu_instance;  ///< -1 outside MIG
    bool only_draws;
  };
  unsigned compute_mode;
  std::vector<Process> processes;
};
/// In the order of `uuids`. Outside the initial pid namespace, memory in use with no process is given as pid 0's.
std::vector<GpuActivity> read_activity(const Host& host, const Strings& uuids, const Settings& settings);

}  // namespace davit
