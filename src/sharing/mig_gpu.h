#pragma once

#include "host/nvml.h"
#include "sharing/mig_layout.h"

namespace davit {

/// How one GPU is divided now.
struct MigGpu {
  const Gpu* gpu;
  uint32_t pci_id = 0;  ///< device and vendor, as mig-parted filters by them
  bool capable = false;
  bool enabled = false;
  bool pending = false;       ///< the mode that it will have after a reset
  MigProfiles profiles = {};  ///< some drivers tell them only in MIG mode
  MigLayout layout = {};
  std::string user = {};  ///< who would lose it to a change of mode; empty if nobody
};

/// `MIG off`, or its devices.
std::string summary_of(const MigGpu& gpu);

/// Who has a GPU or MIG device without necessarily running on it, by its UUID.
using Users = std::map<std::string, std::string>;

/// Every GPU of the node. An instance's user is a process on it, one of `holders`, or a container that has its nodes.
std::vector<MigGpu> read_mig(const Host& host, const Settings& settings, const Users& holders = {});

/// Has davit-nvml make those changes, with davit's own monitors paused where they would be in the way. Returns a line
/// for each change, up to the first that failed.
std::vector<Json> change_mig(const Host& host, const Strings& words, const Settings& settings);

}  // namespace davit
