#include "k8s/agent_pods.h"

#include "base/error.h"
#include "base/process.h"
#include "k8s/paths.h"
#include "k8s/resource_names.h"

namespace davit {

std::string agent_pods_query(const std::string& node) {
  const auto name_space = environment(kNamespaceVariable);
  if (!name_space.empty() && !k8s::is_name(name_space))
    throw BadInput(concat(kNamespaceVariable, " cannot be ", quote(name_space)), "give a namespace's name");
  return k8s::paths::with(
      k8s::paths::where(k8s::paths::pods(name_space),
                        concat("status.phase=Running", node.empty() ? "" : ",spec.nodeName=", node)),
      "labelSelector", "app.kubernetes.io/name=davit,app.kubernetes.io/component=node");
}

std::map<std::string, k8s::Pod> agents_by_node(const Json& items) {
  std::map<std::string, k8s::Pod> agents;
  Strings namespaces;
  for (const auto& item : items) {
    auto pod = k8s::Pod::parse(item);
    add_once(namespaces, pod.name_space);
    if (!pod.containers.empty() && (!pod.is_deleting || !agents.contains(pod.node_name))) agents[pod.node_name] = pod;
  }
  if (namespaces.size() > 1)
    throw BadInput(concat("pods in ", join(namespaces, " and "), " claim to be davit's agents"),
                   concat("name davit's namespace in ", kNamespaceVariable));
  return agents;
}

bool has_gpus(const k8s::Node& node) {
  // The amounts for caps are no devices.
  const auto is_device = [](const auto& item) {
    return is_gpu_resource(item.first) && !is_share_of_gpu(item.first) && item.second.value() > 0;
  };
  return std::ranges::any_of(node.capacity, is_device) || node.labels.contains("nvidia.com/gpu.product") ||
         node.label("nvidia.com/gpu.present") == "true";
}

}  // namespace davit
