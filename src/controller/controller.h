#pragma once

#include "controller/options.h"

namespace davit {

/// Waits to be elected, then repairs nodes and rolls drivers out until `stop` is set.
void run_controller(const ControllerOptions& options, const EventFd& stop);

}  // namespace davit
