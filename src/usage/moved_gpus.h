#pragma once

// A device node holds a minor number, and a reload of the driver may give that number to another GPU.

#include "base/root.h"
#include "host/host.h"

namespace davit {

/// How the nodes in a running container's root lead to other GPUs than it was given; empty if they do not.
std::string describe_moved_gpus(const Root& root, const Host& host);

/// The same for every container of the host that the caller may look into: a sentence for each that is affected.
Strings containers_with_moved_gpus(const Host& host);

}  // namespace davit
