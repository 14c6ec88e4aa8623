#include "usage/latency.h"

#include <mutex>

namespace davit {
namespace {

std::mutex histograms_mutex;
Latencies histograms = {{{"allocate"}, {"turn"}, {"sample"}, {"attribute"}, {"pod_resources"}, {"scrape"}}};

}  // namespace

void record_latency(Operation operation, double seconds) {
  const std::lock_guard lock(histograms_mutex);
  auto& histogram = histograms[static_cast<int>(operation)];
  for (size_t i = 0; i < std::size(kLatencyBuckets); ++i) histogram.within[i] += seconds <= kLatencyBuckets[i];
  histogram.count += 1;
  histogram.sum += seconds;
}

Latencies latencies() {
  const std::lock_guard lock(histograms_mutex);
  return histograms;
}

}  // namespace davit
