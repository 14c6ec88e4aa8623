// libnvidia-ml on simulated silicon: a GPU's place in an NVLink fabric.

#include <cstring>

#include "driver/nvml.h"
#include "host/nvml_signals_abi.h"

namespace {

constexpr unsigned kNoPartition = 4;

unsigned mask_of(uint32_t faults) {
  const auto flag = [&](FabricFault fault, FabricFlag place) {
    return (faults & fault ? kFlagTrue : kFlagFalse) << place;
  };
  return flag(kBandwidthLowered, kLowBandwidth) | flag(kRouteRecovering, kRouteRecovery) |
         flag(kRouteBroken, kRouteUnhealthy) | flag(kTimeoutRecovering, kTimeoutRecovery) |
         (faults & kMisconfigured ? kNoPartition : kWellConfigured) << kConfigurationShift;
}

}  // namespace

Status nvmlDeviceGetGpuFabricInfo(Device device, FabricInfo* out) {
  return with(device, kFabricQueries, [&](const Gpu& gpu) {
    if (!gpu.board.joins_fabric) return kNotSupported;
    const auto faults = gpu.signals.symptoms.fabric_faults | (state().fabric_manager_stopped ? kJoinInProgress : 0U);
    FabricInfo info{{}, faults & kJoinFailed ? kUnknown : kSuccess, gpu.clique, kFabricJoined};
    if (faults & kJoinInProgress) info.state = kFabricJoining;
    if (faults & kJoinNotStarted) info.state = kFabricNotStarted;
    std::memcpy(info.cluster, gpu.board.cluster, sizeof info.cluster);
    return give(out, info);
  });
}

/// The mask came with driver 550, and the summary with 580. Hopper's fabric has neither while it is well.
SIM_EXPORT Status nvmlDeviceGetGpuFabricInfoV(Device device, FabricHealth* out) {
  if (!out) return kInvalidArgument;
  const bool has_summary = out->version == kFabricHealthV3;
  if (driver_branch() < (has_summary ? 580 : 550) || (!has_summary && out->version != kFabricHealthV2))
    return kWrongStructVersion;
  if (const auto status = nvmlDeviceGetGpuFabricInfo(device, &out->info)) return status;
  const auto faults = device->gpu->signals.symptoms.fabric_faults;
  const bool is_told = faults != 0 || device->gpu->compute_major >= 10;
  out->mask = is_told ? mask_of(faults) : 0;
  if (!has_summary) return kSuccess;
  return give(&out->summary, !is_told                    ? kNoSummary
                             : faults & kCalledUnhealthy ? kFabricUnhealthy
                             : faults & kCalledLimited   ? kFabricLimited
                                                         : kFabricHealthy);
}
