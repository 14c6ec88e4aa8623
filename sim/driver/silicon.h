#pragma once

// What the simulated libraries share. They run in any container, so they use only libc.

#include "state.h"

#define SIM_EXPORT extern "C" __attribute__((visibility("default")))

namespace davit::sim {

/// The state when this library was installed. It gives the library's own version.
const State& installed();

/// The live state.
State& state();

/// Open for the life of the process; -1 without the live state.
int state_file();

/// The simulated host's root if this process can see it, else the process's own, as in a container.
const char* root();

/// Whether the kernel lets this process open the control node, nvidia-uvm's, a GPU's or a MIG device's.
bool can_reach_driver();
bool can_reach_unified_memory();
bool can_reach(const Gpu& gpu);
bool can_reach(const Gpu& gpu, const MigDevice& mig);

/// As NVML keeps each GPU's node open from its start to its end.
void hold(const Gpu& gpu);
void let_go_of_all();
bool is_held_by_another(const Gpu& gpu);

/// As the driver ties a process that samples a MIG instance to that instance, until it lets go.
void subscribe_to_instances(const Gpu& gpu);
bool has_another_subscriber(const Gpu& gpu);

/// Hangs or crashes as the GPU's fault says. Returns false if it is lost.
bool responds(const Gpu& gpu);

}  // namespace davit::sim
