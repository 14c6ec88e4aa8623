#pragma once

// Changes to a pod's JSON that the webhook's two steps share.

#include "k8s/pod.h"

namespace davit {

/// Narrows the pod's required node affinity to nodes on which one of `alternatives` holds. Doing so twice equals once.
void require_one_of(Json& pod, const std::vector<k8s::NodeRequirements>& alternatives);

/// Adds a line to the annotation that records what admission changed.
void record_change(Json& pod, const std::string& change);

/// The init containers, then the others.
std::vector<Json*> containers_of_pod(Json& pod);

/// How many GPUs the container asks for, by resource.
std::map<std::string, int64_t> gpu_counts_of(const k8s::Resources& requests);

}  // namespace davit
