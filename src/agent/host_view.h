#pragma once

// An agent in a pod sees the node as the host's own programs do, so that every path that it finds is one that the
// container runtime can use, and it shares their cache and store. Every thread is in the host's root, unless it asks
// for the pod's by name. Outside a pod the two are the same.

#include <functional>

#include "base/path.h"

namespace davit {

/// Moves the whole process. It must be called before any thread starts; an empty `host_root` does nothing.
void enter_host_root(const Path& host_root);

/// Moves the calling thread for good, to where the pod's credentials and name servers are.
void enter_pod_root();

/// Runs `action` on a thread in the pod's root, and waits for it.
void run_in_pod_root(const std::function<void()>& action);

/// How a thread in the host's root can name a file of the pod.
Path in_pod(const Path& path);

/// Where the programs and the driver store go: `named`, or else the state folder, unless that is noexec.
Path choose_host_folder(const Path& named, const Path& state_dir);

/// Copies the programs that the host must run into `folder`, and uses them from there. They are replaced whole and
/// never removed, as containers outlive the agent. On a host, the installed ones serve.
void install_programs(const Path& folder);

}  // namespace davit
