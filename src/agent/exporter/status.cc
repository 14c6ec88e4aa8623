#include "agent/exporter/status.h"

#include "base/version.h"
#include "metrics/metrics.h"

namespace davit {
namespace {

/// Longer than copying the driver and waiting out every hung GPU can take.
constexpr std::chrono::minutes kStuckAfter{10};

}  // namespace

void write_status_metrics(Exposition& out, const Status& status) {
  out.gauge("davit_node_info", "The agent's version and state.");
  out.add(metric_label("version", davit_version()) + metric_label("state", status.state), 1);
  out.gauge("davit_node_devices", "Devices offered to the kubelet.");
  for (const auto& resource : status.resources) {
    out.add(metric_label("resource", resource.name) + metric_label("health", "healthy"), resource.healthy);
    out.add(metric_label("resource", resource.name) + metric_label("health", "unhealthy"), resource.unhealthy);
  }
  out.gauge("davit_node_registered", "Whether the kubelet watches the resource.");
  for (const auto& resource : status.resources) out.add(metric_label("resource", resource.name), resource.registered);
  out.gauge("davit_node_problem", "A problem that the status page describes.");
  for (const auto& [reason, message] : status.problems) out.add(metric_label("reason", reason), 1);
  out.counter("davit_node_api_requests_total", "Requests to the API server.");
  out.add(metric_label("kind", "read"), status.api_reads);
  out.add(metric_label("kind", "write"), status.api_writes);
  write_latencies(out);
}

std::vector<Strings> status_facts(const Status& status) {
  std::vector<Strings> rows = {{"davit-node", std::string(davit_version())}, {"state", status.state}};
  if (!status.driver.empty()) rows.push_back({"driver", status.driver});
  if (!status.config.empty()) rows.push_back({"configuration", status.config});
  if (!status.resources.empty()) rows.push_back({"strategy", join(status.strategies, ",")});
  for (const auto& resource : status.resources) {
    rows.push_back({resource.name, concat(resource.healthy, " healthy, ", resource.unhealthy, " unhealthy, ",
                                          resource.registered ? "registered" : "waiting for the kubelet")});
  }
  return rows;
}

Page status_page(const std::string& path, const Status& status) {
  if (path == "/") {
    auto rows = status_facts(status);
    for (const auto& [reason, message] : status.problems) rows.push_back({reason, message});
    return {200, table(rows)};
  }
  if (path == "/readyz") return {status.ready ? 200 : 503, status.state + "\n"};
  if (path != "/healthz") return {404, "try /, /metrics, /status.json, /healthz or /readyz\n"};
  const bool stuck = std::chrono::steady_clock::now() - status.updated > kStuckAfter;
  return stuck ? Page{503, "the agent's loop is stuck\n"} : Page{200, "ok\n"};
}

}  // namespace davit
