#pragma once

#include "host/settings.h"
#include "inject/hook.h"

namespace davit {

/// Asks the hook for a cache if the settings do.
RootEdits with_compile_cache(RootEdits edits, const Settings& settings);

/// Where each compiler keeps its cache by default, by the name of its part in a cache. One whose variable is set is
/// left out. `passwd` is the container's own.
std::map<std::string, Path> default_cache_paths(const std::map<std::string, std::string>& env, unsigned uid,
                                                std::string_view passwd);

/// Mounts the tenant's cache on those paths. A container that can have none starts without, and the log says why.
void mount_compile_cache(Rootfs& rootfs, const RootEdits& edits, const HookTarget& target, int pid,
                         const Strings& compute_capabilities);

}  // namespace davit
