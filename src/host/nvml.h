#pragma once

// The one seam to the driver: davit-nvml, run as a child with a deadline.

#include <chrono>

#include "base/json.h"
#include "host/host.h"
#include "host/settings.h"

namespace davit {

struct NvmlReport {
  std::string driver_version;
  std::optional<std::string> cuda_version;
  /// In NVML's order. One that is lost or hung has only its index and its problem.
  std::vector<Gpu> gpus;
  /// Why NVML gave no answer at all; empty if it did.
  std::string failure;
};

/// NVML, and the folders of the libraries that it and the driver's programs load.
struct NvmlLibrary {
  Path path;  ///< empty if it is not installed
  Strings folders;
  std::chrono::milliseconds timeout;        ///< for an answer about one GPU
  std::chrono::milliseconds start_timeout;  ///< see driver_start_timeout()
};
NvmlLibrary find_nvml(const Driver& driver, const Settings& settings);

/// How long NVML or CUDA may take to start. Without persistence mode a start initialises every GPU, one after another.
std::chrono::seconds driver_start_timeout(const Settings& settings);

/// The word by which davit-nvml finds the node's GPU of that UUID without touching any other.
std::string nvml_name(const Host& host, const std::string& uuid);

/// The same for `nvidia-smi -i`.
inline const std::string& smi_name(const Gpu& gpu) { return gpu.pci_bus_id.empty() ? gpu.uuid : gpu.pci_bus_id; }

/// LD_LIBRARY_PATH=..., without a folder that has a libc: a driver container's would not suit the host's loader.
std::string library_path_variable(Strings folders);

/// Runs one of davit-nvml's other commands, and returns its lines. An error line, a hang or a crash is an Error.
std::vector<Json> call_nvml(const NvmlLibrary& nvml, const std::string& command, const Strings& words);

NvmlReport ask_nvml(const NvmlLibrary& nvml);

/// On WSL, the driver store of each display adapter.
Strings ask_dxcore(const Path& library, std::chrono::milliseconds timeout);

}  // namespace davit
