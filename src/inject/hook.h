#pragma once

#include "base/command.h"
#include "base/json.h"
#include "inject/rootfs.h"
#include "plan/edits.h"

namespace davit {

/// The word after the program's name that selects the hook. CDI specs outlive an upgrade, so it and its flags are
/// fixed.
constexpr const char* kHookCommand = "prepare-root";

/// The same for the hook that opens group-limited nodes in a user namespace, where the first one may not make nodes.
constexpr const char* kOpenNodesCommand = "open-nodes";
Strings node_arguments(const std::vector<DeviceNode>& nodes);
std::vector<DeviceNode> read_node_arguments(const Arguments& arguments);

/// The hook takes all that it needs from its arguments, as it may be unable to read anything of davit's.
Strings hook_arguments(const RootEdits& edits);
std::vector<Flag> hook_flags();
RootEdits read_hook_arguments(const Arguments& arguments);

struct HookTarget;

/// What the container's own config says, where it can be read.
struct Occupant {
  Strings library_path = {};
  std::map<std::string, std::string> env = {};
  int pid = 0;  ///< of its first process, as the host sees it
  bool allow_unhealthy = false;
  const HookTarget* target = nullptr;
};

/// Applies the edits to a root that has its mounts and devices. Refuses edits made for another driver or for other
/// GPUs.
void prepare_root(Rootfs& rootfs, const RootEdits& edits, const Occupant& occupant);

/// The container that a hook was called for.
struct HookTarget {
  std::string id;
  int pid = 0;
  Path root;
  Json config;  ///< null if the bundle cannot be read
  Path bundle = {};
};

Occupant occupant_of(const HookTarget& target, int pid);

/// It may be the image. Returns the one that was first left, as the caller may be unable to walk the path to it.
const Fd& leave_working_directory();

/// The OCI state in `state_file`, or on standard input.
Json read_hook_state(const Path& state_file = {});

/// From that state. `config` replaces the bundle's config.json. Leaves the working directory.
HookTarget read_hook_target(const Path& state_file = {}, Path config = {});

/// What the command line of the runtime `pid` says of the container that it is making.
std::optional<HookTarget> bundle_of_runtime(int pid);

/// The same from the command line of the runtime `pid`, as runc is some 10 ms late in writing the state. Nothing unless
/// the hook was started in the root of the bundle that it names.
std::optional<HookTarget> hook_target_of_runtime(int pid);

}  // namespace davit
