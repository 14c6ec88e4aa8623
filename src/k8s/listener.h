#pragma once

// The sockets of the agent's and the controller's servers.

#include "base/fd.h"

namespace davit {

/// A socket that does not block; false, with `errno`, if the port cannot be had. An empty address is all of them.
Fd listen_on(std::string address, uint16_t port);

std::string peer_address_of(const Fd& socket);

}  // namespace davit
