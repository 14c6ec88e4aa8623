#pragma once

#include "host/driver_files.h"

namespace davit {

enum class Freshness {
  kCached,     ///< ask the driver only if the machine has changed; for a container's start
  kRecent,     ///< also if the cache is more than a moment old; before refusing a start
  kFreshGpus,  ///< always, but search for its files only if their folders have changed
  kFresh,      ///< always, and search
};

/// The machine as this caller may use it: GPUs that its device cgroup denies are left out, and the rest are renumbered
/// from 0, as NVML does. Loads missing modules and makes missing device nodes where it is allowed to. `on_host`, from
/// `driver_on_host`, saves it the search.
Host discover(const Settings& settings, Freshness freshness, const std::optional<FoundDriver>& on_host = {});

/// The loaded driver's files as the host has them now, whatever the store holds. Nothing on WSL and Jetson, whose files
/// keep their own paths.
std::optional<FoundDriver> driver_on_host(const Settings& settings);

}  // namespace davit
