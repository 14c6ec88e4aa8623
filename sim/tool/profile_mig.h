#pragma once

// A GPU's MIG layout, from a profile or from `davit-sim set`.

#include "base/json.h"
#include "state.h"

namespace davit::sim {

inline const Strings kMigKeys = {"mig", "mig-enabled", "mig-pending", "mig-slices"};

void apply_mig(const Json& entry, Gpu& gpu);

/// Replaces a GPU's MIG devices with ones of these profiles, such as 3g.40gb; `off` leaves MIG mode.
void set_mig_devices(Gpu& gpu, const Strings& profiles);

}  // namespace davit::sim
