#pragma once

#include <map>

#include "base/text.h"

namespace davit {

/// A device, or a share of one, that Kubernetes has given to a container of a pod that has not ended.
struct Allocation {
  std::string name_space;
  std::string pod;        ///< empty if only its uid is known
  std::string container;  ///< empty if it is not known which of the pod's
  std::string resource;   ///< empty for a claim
  std::string claim;
  std::string gpu;      ///< its UUID, or the address of a device for virtual machines
  std::string device;   ///< the same, or a MIG device's UUID. Both are empty while a capped pod waits for room
  std::string id = {};  ///< the kubelet's, which for a share ends in ::N
  std::string pod_uid = {};
  std::map<std::string, std::string> env = {};  ///< what the device plugin asked to have set

  std::string owner() const {
    if (!claim.empty()) return concat("claim ", name_space, "/", claim);
    return pod.empty() ? "the pod with uid " + pod_uid : concat("pod ", name_space, "/", pod);
  }
  bool operator==(const Allocation&) const = default;
};

/// Who holds which device: pods with their init containers and sidecars, capped pods, and claims.
struct Allocations {
  std::vector<Allocation> all;

  /// Of that MIG device, or of that GPU and its MIG devices.
  auto on(const std::string& uuid) const {
    std::vector<const Allocation*> found;
    for (const auto& held : all) {
      if (held.device == uuid || held.gpu == uuid) found.push_back(&held);
    }
    return found;
  }

  /// One owner for each device that has any, by its UUID.
  std::map<std::string, std::string> owners() const {
    std::map<std::string, std::string> owners;
    for (const auto& held : all) {
      if (!held.device.empty()) owners.emplace(held.device, held.owner());
    }
    return owners;
  }

  bool operator==(const Allocations&) const = default;
};

}  // namespace davit
