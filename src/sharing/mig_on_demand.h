#pragma once

// Single MIG instances that come and go with claims. Each call first reads the GPU, so it may be repeated after a kill
// at any point, and each leaves `node` as the GPU then is.

#include "sharing/mig_gpu.h"

namespace davit {

/// Returns the device's UUID. It turns MIG on if need be.
std::string keep_mig_instance(Host& host, const std::string& gpu, int profile, int start, const Settings& settings);

void remove_mig_instance(Host& host, const std::string& gpu, int profile, int start, const Settings& settings);

/// Whether MIG was turned on for claims, and not by an operator.
bool is_mig_borrowed(const std::string& gpu, const Settings& settings);

/// Undoes that, for a GPU on which no claim has an instance.
void return_mig_mode(Host& host, const std::string& gpu, const Settings& settings);

/// Whether the GPU has shown, since the boot, that it changes its mode only at a reset.
bool is_mig_mode_stuck(const std::string& gpu, const Settings& settings);

struct MigGeometry {
  MigProfiles profiles;
  MigLayout layout;
};
MigGeometry read_mig_geometry(const Host& host, const std::string& gpu, const Settings& settings);

/// Some drivers tell the profiles only in MIG mode, so an idle GPU may be put in it for a moment.
MigProfiles learn_mig_profiles(Host& host, const std::string& gpu, const Settings& settings);

}  // namespace davit
