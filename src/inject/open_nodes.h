#pragma once

#include "base/fd.h"
#include "base/log.h"
#include "host/host.h"

namespace davit {

/// A tmpfs that is mounted nowhere, with a copy of each node that all users may open, named by `copy_name`. It serves
/// containers that would get the host's own nodes: those of the live path, and any in a user namespace. False if there
/// are no nodes, or if this caller or kernel cannot make one.
Fd make_open_copies(const std::vector<DeviceNode>& nodes, const Log& log);

inline std::string copy_name(const DeviceNode& node) { return concat(node.major, ":", node.minor); }

}  // namespace davit
