#pragma once

#include "base/path.h"
#include "state.h"

namespace davit::sim {

/// What sysfs and procfs show of a GPU's link and power state. `folder` is the GPU's in sysfs.
void write_board_files(const State& state, const Gpu& gpu, const Path& folder);

void write_power_state(const State& state, const Gpu& gpu);

}  // namespace davit::sim
