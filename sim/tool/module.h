#pragma once

// A node whose procfs, sysfs, device numbers and log are the kernel's own, by the modules in sim/module.

#include "base/command.h"
#include "state.h"

namespace davit::sim {

Command plug_command();

/// Whether `davit-sim plug` made this node.
bool is_plugged(const State& state);

/// Has the module nvidia print a line in the kernel's log.
void print_from_module(const std::string& line);

}  // namespace davit::sim
