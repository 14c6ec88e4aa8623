#pragma once

#include "kubelet/runtime.h"

namespace davit {

/// Gives the node's container runtime those of davit's handlers that it lacks, by `davit setup`, and restarts it if
/// that changed its config. Running containers outlive the restart. Returns whether there was one.
bool install_handlers(const Runtime& runtime);

}  // namespace davit
