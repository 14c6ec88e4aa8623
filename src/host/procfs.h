#pragma once

// What the kernel module says in procfs.

#include <chrono>
#include <map>

#include "host/host.h"

namespace davit {

struct Module {
  std::string version;
  bool open;
};

/// Nothing if the module is not loaded.
std::optional<Module> loaded_module(const Path& proc);

/// The modules that must go before NVIDIA's can, in that order.
Strings modules_using_driver(const Path& proc);

/// The GPUs that the module drives, in PCI order, with index, bus id, minor, name, MIG instances and, once the module
/// knows it, UUID. Asking wakes a GPU and can hang, so one that takes longer than `timeout` has only its problem.
std::vector<Gpu> procfs_gpus(const Path& proc, std::chrono::seconds timeout);

/// One of them, with no deadline; nothing if the module does not drive that address.
std::optional<Gpu> procfs_gpu(const Path& proc, const std::string& pci_bus_id);

/// Text that changes when the list of GPUs or their MIG instances do. Working it out touches no GPU.
std::string gpu_fingerprint(const Path& proc, const Path& sys);

/// The names, below `capabilities`, of the two files of each of the GPU's MIG instances.
Strings mig_capabilities(int gpu_minor, const std::string& mig_instances);

/// Character majors by driver name.
std::map<std::string, unsigned> character_majors(const Path& proc);

/// The `Key: value` lines of a file below /proc/driver/nvidia.
std::map<std::string, std::string> read_fields(const Path& proc, const Path& name);

/// 0000:3b:00.0 for any spelling of that address; nothing if `text` is none.
std::optional<std::string> canonical_bus_id(std::string_view text);

}  // namespace davit
