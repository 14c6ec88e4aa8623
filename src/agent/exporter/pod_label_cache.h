#pragma once

#include "agent/cluster_link.h"
#include "agent/exporter/metrics_config.h"
#include "k8s/allocations.h"
#include "metrics/metrics.h"

namespace davit {

/// The labels of the pods that hold a GPU, for their series. A thread of its own asks the API server, so that neither
/// the loop nor a scrape waits for it.
class PodLabelCache {
 public:
  using Labels = decltype(DcgmOptions::pod_labels);

  /// Outside a cluster, where `cluster` is null, it stays empty.
  explicit PodLabelCache(ClusterLink* cluster) : cluster_(cluster) {}

  void follow(const Allocations& allocations, const MetricsConfig::PodLabels& wanted);
  Labels labels() const;

 private:
  struct Entry {
    std::string uid;
    std::chrono::steady_clock::time_point due;
    Labels::mapped_type labels;
  };

  void run(ApiClient& api, const EventFd& stop);
  void fetch_due(ApiClient& api);

  ClusterLink* const cluster_;
  const EventFd wake_;
  mutable std::mutex mutex_;
  MetricsConfig::PodLabels wanted_;
  std::map<std::string, Entry> pods_;  ///< by NAMESPACE/NAME
  std::jthread thread_;
};

}  // namespace davit
