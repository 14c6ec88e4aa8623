#pragma once

#include <map>

#include "base/path.h"
#include "k8s/allocations.h"

namespace davit {

/// Where the kubelet keeps its record, whatever its --root-dir.
constexpr const char* kKubeletCheckpoint = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint";

/// What the kubelet gave one container of the nvidia.com resources.
struct ContainerDevices {
  Strings devices;                         ///< ids, without replica suffixes
  std::map<std::string, std::string> env;  ///< what the device plugin asked to have set
};

/// The checkpoint's devices of the nvidia.com resources, with their pods' uids. Pods that have ended may be among them.
std::vector<Allocation> read_checkpoint(const Path& checkpoint);

/// The kubelet writes `checkpoint` before the container starts; if there is none it has allocated nothing.
ContainerDevices read_container_devices(const Path& checkpoint, std::string_view pod_uid, std::string_view container);

}  // namespace davit
