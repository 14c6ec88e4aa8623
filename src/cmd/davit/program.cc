#include <cstdio>

#include "cmd/davit/commands.h"

namespace davit {

Command davit_program() {
  return {.name = "davit",
          .summary = "Give containers NVIDIA GPUs",
          .subcommands = {gpus_command(),
                          topo_command(),
                          plan_command(),
                          doctor_command(),
                          image_command(),
                          lint_command(),
                          cache_command(),
                          mig_command(),
                          vgpus_command(),
                          top_command(),
                          health_command(),
                          reset_command(),
                          validate_command(),
                          driver_command(),
                          setup_command(),
                          refresh_command(),
                          uninstall_command(),
                          manual_command(),
                          {.name = "cdi",
                           .summary = "write and list CDI specs",
                           .subcommands = {cdi_generate_command(), cdi_list_command()}}}};
}

Flag json_flag() { return {"json", "", "print JSON"}; }

void warn(const Strings& warnings) {
  for (const auto& warning : warnings) std::fprintf(stderr, "davit: warning: %s\n", printable(warning).c_str());
}

}  // namespace davit
