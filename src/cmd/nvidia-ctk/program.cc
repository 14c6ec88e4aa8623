#include "cmd/davit/commands.h"
#include "cmd/nvidia-cdi-hook/commands.h"
#include "cmd/nvidia-ctk/commands.h"
#include "host/nvidia_config.h"

namespace davit {

Command ctk_program() {
  // The incumbent only warns of a broken spec.
  auto list = cdi_list_command();
  list.summary = "list the CDI devices of every vendor";
  list.run = [run = list.run](const Arguments& arguments) {
    run(arguments);
    return 0;
  };
  return {.name = "nvidia-ctk",
          .summary = "NVIDIA's toolkit command, served by davit",
          .flags = {{"debug,d", "", "accepted and ignored"},
                    {"quiet", "", "accepted and ignored"},
                    {"config", "FILE", "NVIDIA's config file", "NVIDIA_CTK_CONFIG"}},
          .subcommands = {{.name = "cdi",
                           .summary = "write, list and change CDI specs",
                           .subcommands = {cdi_generate_command(), list, ctk_transform_command()}},
                          {.name = "info", .summary = "do nothing, as NVIDIA's does; see: davit gpus"},
                          ctk_runtime_command(),
                          ctk_system_command(),
                          ctk_config_command(),
                          cdi_hook_command("hook")},
          .single_dash_names = true,
          .helps_when_bare = true,
          .version = toolkit_version("NVIDIA Container Toolkit CLI")};
}

}  // namespace davit
