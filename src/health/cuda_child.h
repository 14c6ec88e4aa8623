#pragma once

#include "host/host.h"

namespace davit {

/// For a child that runs CUDA on the host, wherever the driver's files are. Empty if the driver has no libcuda.
struct CudaLibrary {
  Path path;
  Strings env;
};
CudaLibrary find_cuda(const Driver& driver);

/// Whether CUDA says that the NVSwitch fabric is ready; nothing if it fails for another reason.
std::optional<bool> cuda_finds_fabric_ready(const Driver& driver, std::chrono::seconds timeout);

/// Whether a process nv-fabricmanager exists.
bool fabric_manager_runs();

}  // namespace davit
