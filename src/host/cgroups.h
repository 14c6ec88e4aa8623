#pragma once

// The containers and the pod that a process's cgroups name. `cgroups` is the text of /proc/PID/cgroup.

#include <string>
#include <vector>

namespace davit {

struct CgroupContainer {
  std::string engine;  ///< docker, podman, containerd, cri-o, or unknown where the path does not tell
  std::string id;

  bool operator==(const CgroupContainer&) const = default;
};

bool is_container_id(std::string_view text);

/// Outermost first. A container may choose the names of the cgroups below its own.
std::vector<CgroupContainer> containers_in(std::string_view cgroups);
std::vector<CgroupContainer> containers_of(int pid);

/// Under either cgroup driver; empty outside a pod.
std::string pod_uid_in(std::string_view cgroups);
std::string pod_uid_of(int pid);

}  // namespace davit
