#pragma once

// The config files of NVIDIA's mig-parted.

#include "sharing/mig_gpu.h"

namespace davit {

/// One entry of a named configuration. Of those that match a GPU, the last holds.
struct MigRule {
  Strings devices = {};                ///< indices, UUIDs or models; all if empty
  std::vector<uint32_t> pci_ids = {};  ///< only these; all if empty
  bool enabled = false;
  MigCounts counts = {};
  std::string stock = {};  ///< `balanced` or a profile, for which the counts depend on the GPU
  MigLayout earlier = {};  ///< places to take on an empty GPU, as a device's UUID follows from its place
};
using MigConfig = std::vector<MigRule>;
using MigConfigs = std::map<std::string, MigConfig>;

constexpr size_t kMaxMigConfigBytes = size_t{1} << 20;
constexpr int kMaxMigCount = 64;  ///< of one profile's devices on one GPU

/// A whole file, or the value of its `mig-configs`. A fault is BadInput.
MigConfigs parse_mig_file(std::string_view text, const std::string& source);
MigConfigs read_mig_configs(const Json& configs, const std::string& source);

/// One of `configs`, else a stock one: all-disabled, all-enabled, all-balanced or all-PROFILE.
MigConfig choose_mig_config(const MigConfigs& configs, const std::string& name);

/// The rule for a GPU; null if it is to be left as it is.
const MigRule* rule_for(const MigConfig& config, const Host& host, const MigGpu& gpu);

/// What a rule asks of a GPU in MIG mode. Nothing if it is a stock one for a profile that this GPU lacks.
std::optional<MigCounts> counts_for(const MigRule& rule, const MigProfiles& profiles);

/// The entries of a configuration that would make these GPUs as they are.
Json export_mig(const std::vector<MigGpu>& gpus);

}  // namespace davit
