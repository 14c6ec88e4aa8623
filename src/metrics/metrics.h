#pragma once

#include "metrics/counters.h"
#include "metrics/exposition.h"
#include "usage/recent_events.h"
#include "usage/snapshot.h"

namespace davit {

/// Among a pod's labels, the key of its uid. No label can have it.
constexpr std::string_view kPodUidKey = " uid";

struct DcgmOptions {
  std::string host;  ///< the whole label, as metric_label gives it
  RecentEvents::Windows windows = {};
  /// More labels for a pod's series, by NAMESPACE/NAME.
  std::map<std::string, std::map<std::string, std::string>> pod_labels = {};
};

void write_dcgm_metrics(Exposition& out, const Snapshot& snapshot, const Counters& counters,
                        const DcgmOptions& options);

/// The series of one of the DCGM_EXP_ fields: their own labels, and their values.
std::vector<std::pair<std::string, double>> derived_series(DcgmField::Source source, const GpuUse& gpu,
                                                           const DeviceUsage& device, const Snapshot& snapshot,
                                                           const DcgmOptions& options);

/// davit_gpu_* and davit_container_gpu_*.
void write_own_metrics(Exposition& out, const Snapshot& snapshot);

void write_latencies(Exposition& out);

}  // namespace davit
