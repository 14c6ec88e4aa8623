#pragma once

// What the Node must say of capped GPUs, for the scheduler and for the admission webhook.

#include "agent/device_plugin/resources.h"
#include "agent/node/labels.h"
#include "sharing/assignments.h"

namespace davit {

/// The size of each GPU of a resource that has caps.
Labels cap_labels(const std::vector<Offered>& offered);

/// For the Node's status. `usable` are the GPUs that take new tenants. `charge_mib` is the controller's annotation, and
/// 0 where there is no webhook: then only a node with caps has amounts, and they are its totals.
Labels cap_capacity(const std::vector<Offered>& offered, const std::vector<SharedGpu>& usable, const Tenants& tenants,
                    uint64_t charge_mib);

uint64_t mib_of(const Selected& device);

}  // namespace davit
