#pragma once

#include "controller/cluster_view.h"
#include "controller/webhook_server.h"

namespace davit {

/// Serves the admission webhook, and keeps it registered exactly while it has something to do.
class Webhook {
 public:
  Webhook(const ControllerOptions& options, ApiClient& api, const ObjectCache<k8s::Node>& nodes)
      : options_(options), name_(options.name + "-admission"), api_(api), nodes_(nodes) {}

  /// For every replica.
  void reconcile(const GpuNodes& nodes);

  /// For the leader: tells the agents what a whole GPU may be charged, and tells pods what the webhook could not.
  void annotate_nodes(const GpuNodes& nodes);
  static void flag_pods(const GpuNodes& nodes, const GpuPods& pods, PodEvents& events);

 private:
  Json answer(const std::string& path, const Json& review) const;
  Json webhooks(bool has_caps) const;

  const ControllerOptions& options_;
  const std::string name_;  ///< of the Service, the Secret, the ClusterRole and the registration
  ApiClient& api_;
  const ObjectCache<k8s::Node>& nodes_;
  KeyPair pair_;
  std::optional<WebhookServer> server_;
  std::optional<bool> registered_for_caps_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace davit
