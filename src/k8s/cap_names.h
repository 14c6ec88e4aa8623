#pragma once

// How the agents tell the scheduler and the admission webhook about capped GPUs. docs/teams.md explains each name.

#include "k8s/resource_names.h"

namespace davit {

constexpr const char* kMemoryResource = "nvidia.com/gpumem";
/// What is really free on capped GPUs, where kMemoryResource also holds what quotas are charged.
constexpr const char* kCappedMibResource = "davit.dev/capped-mib";
/// On a Node, from the controller: the MiB of the largest capped GPU that the cluster has had.
constexpr const char* kChargeAnnotation = "davit.dev/gpu-charge";
/// On a pod, from the webhook: what it needs of a node, in words.
constexpr const char* kNeedsAnnotation = "davit.dev/needs";
/// In a container, from the webhook: `STATED,CHARGED`, in MiB. Unlike an annotation, it cannot be changed later.
constexpr const char* kAdmittedVariable = "DAVIT_GPUMEM";
constexpr std::string_view kCapsLabelPrefix = "davit.dev/caps";

/// Another resource's name may be too long to repeat.
inline std::string suffix_for(const std::string& resource) {
  return resource == kGpuName ? "" : "-" + hex(stable_hash(resource) >> 32, 8);
}

/// The Node's label with the MiB of its `rank`th largest GPU of a resource that has caps; 0 for one that takes none.
inline std::string caps_label(const std::string& resource, size_t rank) {
  return concat(kCapsLabelPrefix, suffix_for(resource), ".", rank);
}

/// Counts the devices of `resource` that a pod can have to itself.
inline std::string whole_resource(const std::string& resource) {
  return "davit.dev/whole-devices" + suffix_for(resource);
}

/// Whether the agent publishes that resource of the Node itself, as no device plugin can.
inline bool is_cap_resource(const std::string& name) { return is_share_of_gpu(name) || name.starts_with("davit.dev/"); }

}  // namespace davit
