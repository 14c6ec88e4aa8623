#include "maintenance/node.h"

#include "k8s/pod.h"
#include "k8s/resource_names.h"

namespace davit {

MaintenanceNode read_maintenance_node(const Json& object, const NodeKeys& keys) {
  const auto parsed = k8s::Node::parse(object);
  MaintenanceNode node;
  node.name = parsed.name;
  node.uid = parsed.uid;
  node.version = parsed.resource_version;
  node.ready = parsed.condition("Ready").status == "True";
  node.skipped = parsed.label(kSkipLabel) == "true";
  for (const auto& key : keys.labels) {
    if (parsed.labels.contains(key)) node.labels[key] = parsed.label(key);
  }
  node.report = read_report(parsed.annotation(kReportAnnotation));
  const auto record = read_record(parsed.annotation(kMaintenanceAnnotation));
  node.is_unreadable = !record;
  node.marks.record = record.value_or(MaintenanceRecord());
  auto others = Json::array();
  for (const auto& taint : at(object, {"spec", "taints"})) {
    const auto key = string_at(taint, {"key"});
    // The key may have been changed while the node was out.
    if (contains(Strings{keys.taint, kMaintenanceTaint, node.marks.record.taint}, key)) {
      node.marks.tainted = true;
    } else if (key == keys.startup_taint) {
      node.marks.unvalidated = true;
      node.startup_taint += (node.startup_taint.empty() ? "" : ",") + to_text(taint);
    } else {
      others.push_back(taint);
    }
  }
  if (!others.empty()) node.other_taints = to_text(others);
  for (const auto* guard : kAutoscalerGuards) {
    if (parsed.annotations.contains(guard)) node.marks.guards.insert(guard);
  }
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
  for (const auto* guard : kAutoscalerGuards) {
    if (present.guards.contains(guard) != wanted.guards.contains(guard))
      patch["metadata"]["annotations"][guard] = wanted.guards.contains(guard) ? Json("true") : Json();
  }
  if (present.container != wanted.container) {
    patch["metadata"]["labels"][kContainerLabel] = wanted.container.empty() ? Json() : Json(wanted.container);
  }
  if (present.cordoned != wanted.cordoned) patch["spec"]["unschedulable"] = wanted.cordoned ? Json(true) : Json();
  if (present.tainted == wanted.tainted && present.unvalidated == wanted.unvalidated) return patch;

  auto taints = node.other_taints.empty() ? Json::array() : parse_json(node.other_taints, node.name);
  for (const auto& taint : parse_json(concat("[", wanted.unvalidated ? node.startup_taint : "", "]"), node.name))
    taints.push_back(taint);
  const auto& key = wanted.record.taint;
  if (wanted.tainted) taints.push_back({{"key", key.empty() ? kMaintenanceTaint : key}, {"effect", "NoSchedule"}});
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
