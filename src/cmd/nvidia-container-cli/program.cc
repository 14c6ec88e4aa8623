#include <sysexits.h>

#include "base/file.h"
#include "base/version.h"
#include "cmd/nvidia-container-cli/commands.h"
#include "host/nvidia_config.h"
#include "plan/environment.h"

namespace davit {

int run_container_cli(const Strings& words) {
  // Scripts compare these numbers with the release that brought a flag.
  if (words == Strings{"--version"} || words == Strings{"-V"}) {
    print(concat("cli-version: ", kToolkitVersion, "\nlib-version: ", kToolkitVersion, "\nbuild revision: davit ",
                 davit_version(), "\n"));
    return 0;
  }
  Command program{.name = "nvidia-container-cli",
                  .summary = "Set up a container for NVIDIA GPUs",
                  .flags = {{"debug,d", "FILE", "log there"},
                            {"load-kmods,k", "", "load the kernel modules"},
                            {"no-pivot,n", "", "accepted and ignored"},
                            {"user,u", "[UID[:GID]]", "accepted and ignored"},
                            {"root,r", "PATH", "the driver's root folder"},
                            {"ldcache,l", "FILE", "the host's linker cache"},
                            {"no-create-imex-channels", "", "make no IMEX channel nodes"}},
                  .subcommands = {cli_info_command(), cli_list_command(), cli_configure_command()}};
  bool called_rightly = false;
  for (auto& command : program.subcommands) {
    command.run = [&called_rightly, run = command.run](const Arguments& arguments) {
      called_rightly = true;
      return run(arguments);
    };
  }
  try {
    return dispatch(program, words);
  } catch (const std::exception& error) {
    report(program.name, error);
    return called_rightly ? 1 : EX_USAGE;
  }
}

Settings cli_settings(const Arguments& arguments) {
  auto settings = load_settings().checked();
  settings.mode = settings.mode == "csv" ? "csv" : "auto";
  settings.load_modules = arguments.is_on("load-kmods");
  if (arguments.has("root")) settings.driver_root = absolute(arguments.value("root"));
  if (arguments.has("debug")) settings.log_file = absolute(arguments.value("debug"));
  settings.linker_cache = arguments.value("ldcache", settings.linker_cache);
  if (arguments.is_on("no-create-imex-channels")) settings.create_imex_channels = false;
  return settings;
}

std::vector<Flag> with_device_flags(std::vector<Flag> flags) {
  flags.insert(flags.end(), {{"device,d", "ID", "GPUs, by index, UUID or PCI address, or all"},
                             {"compat32", "", "include 32-bit libraries"},
                             {"mig-config", "all", "allow configuring MIG"},
                             {"mig-monitor", "all", "allow monitoring MIG"},
                             {"imex-channel", "N", "an IMEX channel"},
                             {"no-persistenced", "", "leave out the persistence daemon's socket"},
                             {"no-fabricmanager", "", "leave out the fabric manager's socket"}});
  return flags;
}

Request cli_request(const Arguments& arguments, const Settings& settings) {
  auto request = plain_request(arguments.list("device"), "nvidia-container-cli", settings);
  if (!request.cdi_devices.empty()) {
    throw Error(concat(quote(request.cdi_devices[0]), " is a CDI name"), "give only the part after the equals sign");
  }
  request.mig_config = !arguments.list("mig-config").empty();
  request.mig_monitor = !arguments.list("mig-monitor").empty();
  request.imex_channels = arguments.list("imex-channel");
  return request;
}

bool is_turned_off(const Path& path, const Arguments& arguments) {
  return (has_substring(path, "/nvidia-persistenced/") && arguments.is_on("no-persistenced")) ||
         (has_substring(path, "/nvidia-fabricmanager/") && arguments.is_on("no-fabricmanager")) ||
         (has_substring(path, "/firmware") && arguments.is_on("no-gsp-firmware"));
}

}  // namespace davit
