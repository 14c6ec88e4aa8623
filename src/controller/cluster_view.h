#pragma once

// The GPU nodes and pods, as admission and the idle policy need them.

#include "admission/caps.h"
#include "controller/object_cache.h"
#include "maintenance/idle.h"

namespace davit {

struct GpuPod {
  k8s::Pod pod;
  IdlePod idle;
  Json owner;  ///< the reference to its controller; null if it has none
};
using GpuPods = std::vector<std::shared_ptr<const GpuPod>>;

/// Null for a node that has no GPU, or a pod that asks for none.
std::shared_ptr<const k8s::Node> read_gpu_node(const Json& object);
std::shared_ptr<const GpuPod> read_gpu_pod(const Json& object, const std::string& own_namespace);

/// Posts each event about a pod once, for as long as it is repeated at every pass.
class PodEvents {
 public:
  explicit PodEvents(ApiClient& api) : api_(api) {}
  void tell(const k8s::Pod& pod, const std::string& reason, const std::string& message, bool is_warning = true);
  void end_pass() { told_ = std::exchange(repeated_, {}); }

 private:
  ApiClient& api_;
  std::set<std::string> told_, repeated_;
};

}  // namespace davit
