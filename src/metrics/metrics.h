#pragma once

#include "metrics/counters.h"
#include "metrics/exposition.h"
#include "usage/snapshot.h"

namespace davit {

/// `host` is the whole label, as metric_label gives it.
void write_dcgm_metrics(Exposition& out, const Snapshot& snapshot, const Counters& counters, const std::string& host);

/// davit_gpu_* and davit_container_gpu_*.
void write_own_metrics(Exposition& out, const Snapshot& snapshot);

void write_latencies(Exposition& out);

}  // namespace davit
