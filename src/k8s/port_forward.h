#pragma once

#include "base/json.h"

namespace davit {

/// The JSON that a pod's port gives for a GET of `path`, through `kubectl port-forward`. To the pod, the request comes
/// from loopback. `token` is sent as a bearer's, unless it is empty.
Json get_through_port_forward(const std::string& name_space, const std::string& pod, uint16_t port,
                              const std::string& path, const std::string& token);

}  // namespace davit
