#include "maintenance/query.h"

#include "k8s/node.h"
#include "k8s/paths.h"
#include "k8s/query.h"

namespace davit {

MaintenanceConfig fetch_maintenance_config(const std::string& name_space) {
  std::map<std::string, Json> found;
  for_each_object(k8s::paths::with(k8s::paths::config_maps(name_space), "labelSelector",
                                   "app.kubernetes.io/name=davit,app.kubernetes.io/component=controller"),
                  [&](const Json& map) { found[k8s::Metadata::parse(map).name_space] = map; });
  if (found.empty()) {
    throw Error(concat("davit-controller is not installed", name_space.empty() ? "" : " in that namespace"),
                "set driver.version or repair.enabled in the chart");
  }
  // Anyone may label a ConfigMap in a namespace of their own, so of several none is taken.
  if (found.size() > 1) throw BadInput("several namespaces have a davit-controller", "choose one with --namespace");
  return read_controller_config(found.begin()->second);
}

std::vector<MaintenanceNode> fetch_maintenance_nodes(const MaintenanceConfig& config) {
  std::vector<MaintenanceNode> nodes;
  for_each_object(k8s::paths::nodes(), [&](const Json& object) {
    if (auto node = read_maintenance_node(object, config.keys); node.matters()) nodes.push_back(std::move(node));
  });
  return nodes;
}

std::function<bool(const Json& node)> pool_filter(const MaintenanceConfig& config, const std::string& pool) {
  if (std::ranges::find(config.pools, pool, &DriverPool::name) == config.pools.end()) {
    throw BadInput(concat("there is no pool called ", quote(pool)), "see: davit driver status");
  }
  return [config, pool](const Json& node) {
    const auto* own = config.pool_of(k8s::Metadata::parse(node).labels);
    return own && own->name == pool;
  };
}

}  // namespace davit
