#pragma once

// What health and repairs make of the devices that DRA has.

#include "agent/context.h"
#include "agent/device_plugin/resources.h"
#include "agent/dra/dra_slices.h"

namespace davit {

struct DraOffer {
  DraCatalog catalog;
  DraPlugin::Health health;
  Listings listings;  ///< those to publish
};

struct DraCondition {
  const Host& host;
  bool is_live;
  const Claims& claims;
  const Restrictions& restrictions;
  const Verdicts& verdicts;
  bool has_taints;
};

/// Adds one GPU's devices, or others that belong together. One that is to take no new pod is tainted, or withdrawn
/// where the cluster has no taints. Unless `is_published`, they serve only claims that already have them.
void add_to_offer(Listings listings, bool is_published, const DraCondition& condition, DraOffer& offer);

}  // namespace davit
