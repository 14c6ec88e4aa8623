#pragma once

// Uninstalling. Helm deletes an agent's permissions together with the agent, so a hook removes the DaemonSet first,
// while the agents can still take their labels back.

#include "k8s/api_client.h"

namespace davit {

/// Tells an agent that is stopping whether another will follow. If the server does not say, one will.
bool is_being_removed(ApiClient& api, const std::string& name_space, const std::string& daemon_set);

/// Deletes the DaemonSet and waits for its pods, but not so long that a dead node blocks the uninstall. Returns whether
/// all have gone.
bool remove_daemon_set(ApiClient& api, const EventFd& stop, const std::string& name_space,
                       const std::string& daemon_set);

}  // namespace davit
