#include <unistd.h>

#include "base/error.h"
#include "cmd/hooks/commands.h"
#include "inject/hook.h"
#include "inject/live.h"
#include "inject/oci_spec.h"

namespace davit {
namespace {

/// Nothing if the runtime does not say where the container's root is, as crun 1.8 may not.
std::optional<HookTarget> find_container(const Arguments& arguments) {
  leave_working_directory();
  if (auto target = bundle_of_runtime(::getppid())) {
    // One CDI spec serves every container. Most need nothing, and do not wait for the state.
    if (has_user_namespace(target->config))
      target->pid = static_cast<int>(number_at(read_hook_state(), {"pid"}).value_or(0));
    return target;
  }
  try {
    return read_hook_target({}, arguments.value("config"));
  } catch (const Error&) {
    return std::nullopt;
  }
}

int open_nodes(const Arguments& arguments) {
  const auto target = find_container(arguments);
  if (!target || !has_user_namespace(target->config)) return 0;
  const Log log{arguments.value("log"), target->id};
  log.recording_failure([&] { open_nodes_live(read_node_arguments(arguments), target->pid, target->root, log); });
  return 0;
}

}  // namespace

Command open_nodes_command() {
  return {.name = concat("davit-runtime ", kOpenNodesCommand),
          .summary = "Open group-limited device nodes to a container in a user namespace; for runtimes to call",
          .flags = {{"node", "MAJOR,MINOR,MODE,PATH", "a node that the host limits to a group"},
                    {"config", "FILE", "the container's spec, if it is not the bundle's config.json"},
                    {"log", "FILE", "the log file"}},
          .run = open_nodes};
}

}  // namespace davit
