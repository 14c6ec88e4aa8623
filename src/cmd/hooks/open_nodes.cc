#include <unistd.h>

#include "cmd/hooks/commands.h"
#include "inject/hook.h"
#include "inject/live.h"
#include "inject/oci_spec.h"

namespace davit {

Command open_nodes_command() {
  return {.name = concat("davit-runtime ", kOpenNodesCommand),
          .summary = "Open group-limited device nodes to a container in a user namespace; for runtimes to call",
          .flags = {{"node", "MAJOR,MINOR,MODE,PATH", "a node that the host limits to a group"},
                    {"config", "FILE", "the container's spec, if it is not the bundle's config.json"},
                    {"log", "FILE", "the log file"}},
          .run = [](const Arguments& arguments) {
            leave_working_directory();
            // One CDI spec serves every container, and most need nothing. They do not wait for the state.
            const auto early = bundle_of_runtime(::getppid());
            if (early && !has_user_namespace(early->config)) return 0;
            const auto target = read_hook_target({}, arguments.value("config"));
            if (!has_user_namespace(target.config)) return 0;
            const Log log{arguments.value("log"), target.id};
            log.recording_failure([&] { open_nodes_live(read_node_arguments(arguments), target.pid, target.root, log); });
            return 0;
          }};
}

}  // namespace davit
