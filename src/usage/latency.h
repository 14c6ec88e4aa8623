#pragma once

// How long the agent takes over what it does, for its metrics. Safe from any thread.

#include <array>
#include <chrono>

namespace davit {

enum class Operation { kAllocate, kTurn, kSample, kAttribute, kPodResources, kScrape };

void record_latency(Operation operation, double seconds);

constexpr double kLatencyBuckets[] = {0.001, 0.005, 0.025, 0.1, 1, 10};  ///< in seconds
struct LatencyHistogram {
  const char* operation;
  double within[std::size(kLatencyBuckets)] = {};
  double count = 0, sum = 0;
};
using Latencies = std::array<LatencyHistogram, 6>;  ///< by Operation
Latencies latencies();

/// Records its own lifetime.
class Stopwatch {
 public:
  explicit Stopwatch(Operation operation) : operation_(operation) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { record_latency(operation_, std::chrono::duration<double>(Clock::now() - start_).count()); }

 private:
  using Clock = std::chrono::steady_clock;
  const Operation operation_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace davit
