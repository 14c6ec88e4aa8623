#pragma once

// The part of NVML's ABI for a GPU's signals. tests/abi holds it against NVIDIA's header.

#include <cstdint>

#include "host/nvml_abi.h"

namespace davit::nvml {

constexpr Status kTimeout = 10;

constexpr unsigned kCorrected = 0, kUncorrected = 1;
constexpr unsigned kSinceReset = 0, kLifetime = 1;
constexpr unsigned kRetirementCauses = 2;

constexpr unsigned long long kPowerCap = 0x4, kHardwareSlowdown = 0x8, kSoftwareThermal = 0x20, kHardwareThermal = 0x40,
                             kPowerBrake = 0x80;

/// Counts of NVLink's CRC errors and replays: for all links up to Ampere, and from Hopper for the link in `scope`.
constexpr unsigned kNvLinkErrorTotals[] = {38, 45, 52};
constexpr unsigned kNvLinkErrorFields[] = {161, 163, 211};
/// Likewise, of the times that a link had to be trained again.
constexpr unsigned kNvLinkRecoveryTotals[] = {59};
constexpr unsigned kNvLinkRecoveryFields[] = {162, 215};

constexpr unsigned kRecoveryField = 230;
enum Recovery : unsigned { kNoRecovery, kRecoverByReset, kRecoverByReboot, kDrainPeers, kDrainAndReset, kRecoverImex };

struct SramStatus {
  unsigned version = sizeof(SramStatus) | 1 << 24;
  unsigned long long counts[11] = {};
  unsigned is_over_threshold = 0;
};
struct RepairStatus {
  unsigned version = sizeof(RepairStatus) | 1 << 24;
  unsigned is_channel_pending = 0, is_tpc_pending = 0;
};
struct UnrepairableStatus {
  unsigned is_unrepairable = 0;
};

constexpr unsigned char kFabricNotStarted = 1, kFabricJoining = 2;
/// The second version ends before `summary`.
constexpr unsigned kFabricHealthV2 = 36 | 2 << 24, kFabricHealthV3 = 40 | 3 << 24;
struct FabricHealth {
  unsigned version = kFabricHealthV3;
  FabricInfo info = {};
  unsigned mask = 0;
  unsigned char summary = 0;
};
enum FabricSummary : unsigned char { kNoSummary, kFabricHealthy, kFabricUnhealthy, kFabricLimited };
/// Where each answer starts in the mask. Each has two bits, and is 0 if the fabric does not tell.
enum FabricFlag : unsigned { kLowBandwidth = 0, kRouteRecovery = 2, kRouteUnhealthy = 4, kTimeoutRecovery = 6 };
constexpr unsigned kFlagTrue = 1, kFlagFalse = 2;
constexpr bool has_flag(uint64_t mask, FabricFlag flag) { return (mask >> flag & 3) == kFlagTrue; }
/// Four bits, in which each number above kWellConfigured names a mistake.
constexpr unsigned kConfigurationShift = 8, kWellConfigured = 1;
constexpr bool is_misconfigured(uint64_t mask) { return (mask >> kConfigurationShift & 15) > kWellConfigured; }

using EventSet = Instance;  ///< as opaque
constexpr unsigned long long kDoubleBitEvent = 0x2, kXidEvent = 0x8, kUnavailableEvent = 0x4000,
                             kRecoveryEvent = 0x8000;
struct Event {
  Device device;
  unsigned long long type, xid;
  unsigned gpu_instance, compute_instance;
};

}  // namespace davit::nvml

#define DAVIT_NVML_SIGNALS_FUNCTIONS(F)                                              \
  F(nvmlDeviceGetTotalEccErrors, (Device, unsigned, unsigned, unsigned long long*))  \
  F(nvmlDeviceGetRemappedRows, (Device, unsigned*, unsigned*, unsigned*, unsigned*)) \
  F(nvmlDeviceGetRetiredPages, (Device, unsigned, unsigned*, unsigned long long*))   \
  F(nvmlDeviceGetRetiredPagesPendingStatus, (Device, unsigned*))                     \
  F(nvmlDeviceGetSramEccErrorStatus, (Device, SramStatus*))                          \
  F(nvmlDeviceGetRepairStatus, (Device, RepairStatus*))                              \
  F(nvmlDeviceGetUnrepairableMemoryFlag_v1, (Device, UnrepairableStatus*))           \
  F(nvmlDeviceGetGpuFabricInfoV, (Device, FabricHealth*))                            \
  F(nvmlDeviceGetMaxPcieLinkGeneration, (Device, unsigned*))                         \
  F(nvmlDeviceGetCurrPcieLinkWidth, (Device, unsigned*))                             \
  F(nvmlDeviceGetMaxPcieLinkWidth, (Device, unsigned*))                              \
  F(nvmlDeviceGetPcieReplayCounter, (Device, unsigned*))                             \
  F(nvmlDeviceGetCurrentClocksThrottleReasons, (Device, unsigned long long*))        \
  F(nvmlDeviceGetCurrentClocksEventReasons, (Device, unsigned long long*))           \
  F(nvmlDeviceGetSupportedEventTypes, (Device, unsigned long long*))                 \
  F(nvmlEventSetCreate, (EventSet*))                                                 \
  F(nvmlDeviceRegisterEvents, (Device, unsigned long long, EventSet))                \
  F(nvmlEventSetWait_v2, (EventSet, Event*, unsigned))                               \
  F(nvmlEventSetFree, (EventSet))
