#include "maintenance/node.h"

#include "k8s/pod.h"
#include "k8s/resource_names.h"

namespace davit {

MaintenanceNode read_maintenance_node(const Json& object, const std::set<std::string>& label_keys) {
  const auto parsed = k8s::Node::parse(object);
  MaintenanceNode node;
  node.name = parsed.name;
  node.version = parsed.resource_version;
  node.ready = parsed.condition("Ready").status == "True";
  node.skipped = parsed.label(kSkipLabel) == "true";
  for (const auto& key : label_keys) {
    if (parsed.labels.contains(key)) node.labels[key] = parsed.label(key);
  }
  if (!parsed.taints.empty()) node.taints = to_text(at(object, {"spec", "taints"}));
  for (const auto& taint : parsed.taints) {
    node.marks.tainted |= taint.key == kMaintenanceTaint;
    node.marks.unvalidated |= taint.key == kStartupTaint;
  }
  node.report = read_report(parsed.annotation(kReportAnnotation));
  const auto record = read_record(parsed.annotation(kMaintenanceAnnotation));
  node.is_unreadable = !record;
  node.marks.record = record.value_or(MaintenanceRecord());
  node.marks.cordoned = parsed.unschedulable;
  node.marks.retry = parsed.annotations.contains(kRetryAnnotation);
  if (const auto tag = parsed.label(kContainerLabel); is_driver_tag(tag)) node.marks.container = tag;
  return node;
}

Json marks_patch(const MaintenanceNode& node, const MaintenanceNode::Marks& wanted) {
  const auto& present = node.marks;
  Json patch;
  patch["metadata"]["resourceVersion"] = node.version;
  patch["metadata"]["annotations"][kMaintenanceAnnotation] = to_annotation(wanted.record);
  if (present.retry && !wanted.retry) patch["metadata"]["annotations"][kRetryAnnotation] = nullptr;
  if (present.container != wanted.container) {
    patch["metadata"]["labels"][kContainerLabel] = wanted.container.empty() ? Json() : Json(wanted.container);
  }
  if (present.cordoned != wanted.cordoned) patch["spec"]["unschedulable"] = wanted.cordoned ? Json(true) : Json();
  if (present.tainted == wanted.tainted && present.unvalidated == wanted.unvalidated) return patch;

  auto taints = Json::array();
  for (const auto& taint : node.taints.empty() ? Json() : parse_json(node.taints, node.name)) {
    const auto key = string_at(taint, {"key"});
    if (key != kMaintenanceTaint && (key != kStartupTaint || wanted.unvalidated)) taints.push_back(taint);
  }
  if (wanted.tainted) taints.push_back({{"key", kMaintenanceTaint}, {"effect", "NoSchedule"}});
  patch["spec"]["taints"] = taints;
  return patch;
}

std::optional<NodePod> read_node_pod(const Json& object, const std::string& own_namespace) {
  constexpr size_t kMaxTimeBytes = 64;  // a pod's owner can write anything there
  const auto phase = string_at(object, {"status", "phase"});
  if (phase == "Succeeded" || phase == "Failed") return std::nullopt;
  const auto metadata = k8s::Metadata::parse(object);
  NodePod pod{.name_space = metadata.name_space,
              .name = metadata.name,
              .uid = metadata.uid,
              .is_static = metadata.annotations.contains("kubernetes.io/config.mirror"),
              .is_leaving = metadata.is_deleting,
              .evict_at = metadata.annotation(kEvictAtAnnotation).substr(0, kMaxTimeBytes),
              .is_davits = metadata.name_space == own_namespace && metadata.label("app.kubernetes.io/name") == "davit"};
  bool has_controller = false;
  for (const auto& owner : at(object, {"metadata", "ownerReferences"})) {
    pod.stays_for_reboot |= string_at(owner, {"kind"}) == "DaemonSet" && at(owner, {"controller"}) == true;
    has_controller |= at(owner, {"controller"}) == true;
  }
  pod.is_bare = !has_controller;
  for (const auto& volume : at(object, {"spec", "volumes"}))
    pod.has_local_data |= at(volume, {"emptyDir"}).is_object() && at(volume, {"emptyDir", "medium"}) != "Memory" &&
                          !string_at(volume, {"emptyDir", "medium"}).starts_with("HugePages");
  pod.asks_for_gpu = !at(object, {"spec", "resourceClaims"}).empty();
  for (const auto& [resource, amount] : k8s::Pod::parse(object).effective_requests())
    pod.asks_for_gpu |= is_gpu_resource(resource) && amount.value() > 0;
  return pod;
}

}  // namespace davit
