#pragma once

#include "base/json.h"

namespace davit {

/// The label by which a namespace asks for them, with the value `enabled`.
constexpr const char* kPodDefaultsLabel = "davit.dev/pod-defaults";

/// Gives a GPU pod the toleration, the /dev/shm and the node affinity that lint would suggest. An annotation that is no
/// version is BadInput.
void apply_pod_defaults(Json& pod);

}  // namespace davit
