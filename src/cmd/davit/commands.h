#pragma once

#include "base/command.h"
#include "host/settings.h"

namespace davit {

Command davit_program();

Command doctor_command();
Command image_command();
Command slim_command();
Command cache_command();
Command lint_command();
Command gpus_command();
Command topo_command();
Command mig_command();
Command vgpus_command();
Command health_command();
Command reset_command();
Command validate_command();
Command driver_command();
Command fleet_command();
Command top_command();
Command plan_command();
Command setup_command();
Command refresh_command();
Command uninstall_command();
Command manual_command();

/// `cdi generate` and `cdi list` are nvidia-ctk's too, flag for flag.
Command cdi_generate_command();
Command cdi_list_command();

/// Gives a command that works on one node the flag --node, and makes it work in the agent's pod.
Command on_any_node(Command command);

Flag json_flag();

/// Prints each line to standard error as a warning.
void warn(const Strings& warnings);

}  // namespace davit
