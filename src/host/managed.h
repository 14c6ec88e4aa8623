#pragma once

// How davit-node tells the host's runtime wrapper that it manages the node. The two may be of different versions, so
// the file's format only ever gains keys.

#include "host/settings.h"

namespace davit {

struct Managed {
  Strings exempt_namespaces;
  bool log_only = false;
  bool volume_mounts = false;
  /// Unix time. An agent that stops sets it, so that the rule outlasts a restart but not a removal. After a reboot,
  /// however long it took, the agent has until 15 minutes of uptime.
  std::optional<int64_t> expires;
  bool probe = false;
  int64_t compile_cache_mib = 0;  ///< 0 if the agent asks for no cache
};

void mark_managed(const Settings& settings, const Managed& managed);
void unmark_managed(const Settings& settings);

/// Turns on the kubelet-allocation rule if the node is marked.
void apply_managed_mark(Settings& settings);

}  // namespace davit
