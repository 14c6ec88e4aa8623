#pragma once

// The node's devices as ResourceSlices. Names, attributes and counters are the incumbent's.

#include "agent/dra/device_inventory.h"
#include "sharing/passthrough.h"

namespace davit {

/// What the API server keeps of a slice, which depends on its feature gates.
struct DraFeatures {
  bool taints = false;
  bool partitions = false;
  bool capacity = false;
  bool counters_apart = false;  ///< from 1.35, counters and devices cannot share a slice

  bool operator==(const DraFeatures&) const = default;
};

/// A device, and its entry in a slice.
struct Listing {  // NOLINT(bugprone-exception-escape): a null Json allocates nothing
  DraDevice device;
  Json entry;
  Json counter_set = {};  ///< only with the first of a GPU's devices that draw on it
};
using Listings = std::vector<Listing>;

/// The first that fits a claim is taken, so the smallest come first, at the places that leave the most room.
Listings list_gpu(const ClaimableGpu& gpu, const Driver& driver);
Listing list_vfio(const VmDevice& device, const Settings& settings);
Listing list_imex_channel(int channel);

/// The specs, within the API's limits, but for the driver, the pool and the node.
std::vector<Json> pack_slices(Listings&& listings, const DraFeatures& features);

}  // namespace davit
