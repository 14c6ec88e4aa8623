#pragma once

#include "host/host.h"
#include "host/settings.h"

namespace davit {

/// What the labels say that is in sysfs and not in a Host.
struct Machine {
  std::string type;                             ///< empty if unknown
  std::map<std::string, std::string> class_of;  ///< PCI class by bus id, such as 0x030200
  struct Vgpu {
    std::string host_version;
    std::string host_branch;
  };
  std::optional<Vgpu> vgpu;
};

Machine read_machine(const Host& host, const Path& type_file, const Settings& settings);

/// What a hypervisor put in a virtual GPU's PCI configuration space; nothing for a real GPU.
std::optional<Machine::Vgpu> read_vgpu(std::string_view config_space);

/// Changes when the driver is loaded, reloaded or moved, or its GPUs change. Empty while there is no driver. It reads
/// only what the kernel knows already, so it wakes no GPU.
std::string driver_fingerprint(const Settings& settings);

bool has_nvidia_gpu_on_bus(const Settings& settings);

}  // namespace davit
