#pragma once

#include "plan/edits.h"
#include "plan/request.h"
#include "plan/select.h"

namespace davit {

/// What one container needs from the host. Pure: the same inputs give the same edits. `request.cdi_devices` is not its
/// concern.
Edits plan(const Host& host, const Request& request);

/// A number that the driver does not have is an Error.
DeviceNode imex_channel(const Host& host, const std::string& name);

/// The device nodes that belong to one GPU or MIG device and to nothing else.
std::vector<DeviceNode> nodes_of(const Host& host, const Selected& device, Capabilities capabilities);

}  // namespace davit
