#pragma once

#include "k8s/api_client.h"

namespace davit {

/// Has the controller return every node that it has taken out, as nothing else would. If one is past the point where
/// that can be done, this is an Error and the controller goes on as before. `name` is that of its ConfigMap.
void return_nodes_for_uninstall(ApiClient& api, const EventFd& stop, const std::string& name_space,
                                const std::string& name,
                                std::chrono::milliseconds poll_interval = std::chrono::seconds(2));

}  // namespace davit
