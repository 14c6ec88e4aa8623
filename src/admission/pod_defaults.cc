#include "admission/pod_defaults.h"

#include "admission/pod_edits.h"
#include "base/error.h"
#include "base/path.h"
#include "base/version.h"
#include "k8s/resource_names.h"

namespace davit {
namespace {

void add_toleration(Json& pod, const k8s::Pod& parsed) {
  if (!parsed.is_repelled_by({kGpuName, "present", "NoSchedule"})) return;
  pod["spec"]["tolerations"].push_back({{"key", kGpuName}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
  record_change(pod, "tolerates the GPU taint");
}

/// NCCL's ranks talk through it, and a runtime's own has 64 MiB.
void add_shared_memory(Json& pod, const k8s::Pod& parsed) {
  constexpr const char* kVolume = "davit-shm";
  int64_t gpus = 0;
  for (const auto& [resource, count] : gpu_counts_of(parsed.effective_requests())) gpus += count;
  if (gpus < 2 || at(pod, {"spec", "hostIPC"}) == true) return;
  for (const auto& volume : at(pod, {"spec", "volumes"})) {
    if (at(volume, {"name"}) == kVolume) return;
  }
  for (const auto* container : containers_of_pod(pod)) {
    for (const auto& mount : at(*container, {"volumeMounts"})) {
      if (is_within("/dev/shm", normalized(string_at(mount, {"mountPath"})))) return;
    }
  }
  // All get it, as they share the one that it replaces.
  for (auto* container : containers_of_pod(pod))
    (*container)["volumeMounts"].push_back({{"name", kVolume}, {"mountPath", "/dev/shm"}});
  pod["spec"]["volumes"].push_back({{"name", kVolume}, {"emptyDir", {{"medium", "Memory"}}}});
  record_change(pod, "has a /dev/shm in memory");
}

void add_floor(Json& pod, const k8s::Pod& parsed, const char* annotation, const std::string& label, const char* what) {
  if (!parsed.annotations.contains(annotation)) return;
  const std::string text(trim(parsed.annotation(annotation)));
  const auto version = Version::parse(text);
  if (!version || version->size() > 2 || version->part(0) < 1 || version->part(0) > 99)
    throw BadInput(concat("the annotation ", annotation, " cannot be ", quote(text)),
                   "give a version such as 8.0 or 12.4");
  const auto major = version->part(0), minor = version->part(1);
  std::vector<k8s::NodeRequirements> alternatives = {{{label + ".major", "Gt", {concat(minor ? major : major - 1)}}}};
  if (minor)
    alternatives.push_back({{label + ".major", "In", {concat(major)}}, {label + ".minor", "Gt", {concat(minor - 1)}}});
  require_one_of(pod, alternatives);
  record_change(pod, concat("needs ", what, " ", text, " or later"));
}

}  // namespace

void apply_pod_defaults(Json& pod) {
  const auto parsed = k8s::Pod::parse(pod);
  if (gpu_counts_of(parsed.effective_requests()).empty()) return;
  add_toleration(pod, parsed);
  add_shared_memory(pod, parsed);
  add_floor(pod, parsed, "davit.dev/min-compute-capability", "nvidia.com/gpu.compute", "compute capability");
  add_floor(pod, parsed, "davit.dev/min-cuda", "nvidia.com/cuda.runtime-version", "CUDA");
}

}  // namespace davit
