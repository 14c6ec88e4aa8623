#include "base/error.h"
#include "cmd/hooks/commands.h"
#include "host/processes.h"
#include "inject/confine.h"
#include "inject/hook.h"

namespace davit {

// It reads no setting and no variable: its working directory and, under some engines, its environment are the image's.
Command prepare_root_command() {
  return {.name = concat("davit-runtime ", kHookCommand),
          .summary = "Finish a container's root filesystem; for runtimes to call",
          .flags = hook_flags(),
          .run = [](const Arguments& arguments) {
            leave_working_directory();
            // The hook is in the container's pid namespace, but /proc is still the host's.
            const int first_process = describe_process("self").parent;
            auto known = hook_target_of_runtime(describe_process(concat(first_process)).parent);
            const auto target = known ? std::move(*known) : read_hook_target({}, arguments.value("config"));
            const Log log{arguments.value("log"), target.id};
            log.recording_failure([&] {
              confine_to_editing();
              const auto edits = read_hook_arguments(arguments);
              Rootfs rootfs(target.root, edits.home, log);
              prepare_root(rootfs, edits, occupant_of(target, first_process));
            });
            return 0;
          }};
}

}  // namespace davit
