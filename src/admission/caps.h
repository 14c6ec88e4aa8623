#pragma once

// Makes the stock scheduler and ResourceQuotas right about capped GPUs, by what a pod asks for.

#include <memory>

#include "k8s/pod.h"

namespace davit {

using GpuNodes = std::vector<std::shared_ptr<const k8s::Node>>;

/// Charges each container's memory in full, keeps the pod from nodes that could not serve it, and makes it ask for what
/// must be free. Doing so twice equals once. An amount that no GPU could serve is an Error.
void admit_for_caps(Json& pod, const GpuNodes& nodes);

/// Whether davit's agent has labelled the node, and so will publish the amounts that an admitted pod asks for.
bool has_agent(const k8s::Node& node);

/// The MiB of the largest capped GPU; 0 if there is none.
uint64_t largest_capped_mib(const GpuNodes& nodes);

/// Whether the pod has or could get capped GPUs, or asks for caps, and did not pass the webhook.
bool missed_admission(const k8s::Pod& pod, const GpuNodes& nodes);

/// Whether only the size of the node's GPUs keeps an admitted pod from it.
bool is_too_large_for(const k8s::Pod& pod, const k8s::Node& node);

/// Empty unless the pod was admitted, and no node could serve it even when empty.
std::string why_unservable(const k8s::Pod& pod, const GpuNodes& nodes);

}  // namespace davit
