#pragma once

// How a running agent tells the host's commands that it watches the GPUs, and for how long what it knows holds.

#include <chrono>

#include "base/fd.h"
#include "health/verdict.h"

namespace davit {

/// What a watcher can tell of one GPU.
struct Sight {
  std::string why_unknown;
  int64_t until_ms = 0;  ///< on the monotonic clock; unless a new sample comes, its health is unknown from then on
};
using Sights = std::map<std::string, Sight>;  ///< by GPU UUID

struct HealthWatch {
  Path state_dir;
  Sights gpus;
  std::string problem;

  /// Empty if the agent knows how the GPU is.
  std::string why_unknown(const std::string& gpu) const;
};

/// The host counts as watched from the first `show` until this object goes, or its process ends.
class Beacon {
 public:
  /// If this fails, commands either look for themselves or see what was last shown run out.
  void show(const Sights& gpus, const std::string& problem, const Settings& settings);

 private:
  Fd mark_;
};

/// Nothing unless an agent watches this host.
std::optional<HealthWatch> read_watch(const Settings& settings);

}  // namespace davit
