#include "controller/uninstall.h"

#include "k8s/pages.h"
#include "k8s/paths.h"
#include "maintenance/node.h"

namespace davit {
namespace {

constexpr int kReturnPolls = 25;

struct NodesOut {
  Strings draining;
  Strings at_work;
};

NodesOut list_nodes_out(ApiClient& api) {
  NodesOut out;
  read_pages([&](const std::string& page) { return api.call("GET", page); },
             k8s::paths::with(k8s::paths::nodes(), "limit", "100"),
             [&](const Json& items) {
               for (const auto& item : items) {
                 const auto node = read_maintenance_node(item, {});
                 const auto& order = node.marks.record.order;
                 if (order && order->has_begun()) {
                   out.at_work.push_back(concat(node.name, " (the ", order->title(), ")"));
                 } else if (order || node.marks.tainted) {
                   out.draining.push_back(node.name);
                 }
               }
             });
  return out;
}

void refuse_while_at_work(const NodesOut& out) {
  if (out.at_work.empty()) return;
  throw Error(
      concat("davit is not uninstalled, as that would strand ", join(out.at_work, ", ")),
      concat("set repair.paused=true and wait for `davit driver status` to show no work; annotate a stuck node with ",
             kRetryAnnotation, "=true"));
}

}  // namespace

void return_nodes_for_uninstall(ApiClient& api, const EventFd& stop, const std::string& name_space,
                                const std::string& name, std::chrono::milliseconds poll_interval) {
  auto out = list_nodes_out(api);
  refuse_while_at_work(out);
  const auto path = k8s::paths::object(k8s::paths::config_maps(name_space), name);
  const auto set_repair = [&](const Json& text) { api.call("PATCH", path, {{"data", {{"repair", text}}}}); };
  Json before;
  try {
    before = at(api.call("GET", path), {"data", "repair"});
  } catch (const ApiError& error) {
    if (error.status != 404 || !out.draining.empty()) throw;
    return;
  }
  // A pause withdraws each order that has not begun, and keeps new ones from following this look.
  set_repair("paused: true\n");
  try {
    for (int poll = 0; poll < kReturnPolls && !stop.wait(poll_interval); ++poll) {
      out = list_nodes_out(api);
      refuse_while_at_work(out);
      if (out.draining.empty()) return;
    }
    throw Error(concat("davit is not uninstalled, as its controller has not returned ", join(out.draining, ", ")),
                concat("read the log of the Deployment ", name));
  } catch (const Error&) {
    set_repair(before);
    throw;
  }
}

}  // namespace davit
