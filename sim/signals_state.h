#pragma once

#include <cstdint>

namespace davit::sim {

/// Bits that tell of a row's remapping, or before Ampere of a page's retirement.
enum Remap : uint32_t { kRemapPending = 1, kRemapFailed = 2 };

/// Bits that tell of worn parts.
enum Wear : uint32_t { kChannelRepair = 1, kTpcRepair = 2, kSramThreshold = 4, kUnrepairable = 8 };

/// Bits for the groups of NVML's queries that can fail while the others are still answered.
enum Queries : uint32_t {
  kMemoryQueries = 1 << 0,
  kUtilizationQueries = 1 << 1,
  kEccQueries = 1 << 2,
  kRowQueries = 1 << 3,
  kTemperatureQueries = 1 << 4,
  kPowerQueries = 1 << 5,
  kClockQueries = 1 << 6,
  kFabricQueries = 1 << 7,
  kFanQueries = 1 << 8,
  kStateQueries = 1 << 9,
  kPcieQueries = 1 << 10,
  kProcessQueries = 1 << 11
};

/// Bits that tell of a GPU's place in an NVLink fabric.
enum FabricFault : uint32_t {
  kJoinNotStarted = 1 << 0,
  kJoinInProgress = 1 << 1,
  kJoinFailed = 1 << 2,
  kCalledUnhealthy = 1 << 3,
  kCalledLimited = 1 << 4,
  kBandwidthLowered = 1 << 5,
  kRouteRecovering = 1 << 6,
  kRouteBroken = 1 << 7,
  kTimeoutRecovering = 1 << 8,
  kMisconfigured = 1 << 9
};

/// What leaves a GPU's faults as they are.
enum class Survives : uint32_t { kNothing, kReset, kReboot };

/// What a reset ends.
struct Symptoms {
  uint64_t corrected_errors, uncorrected_errors, nvlink_errors, nvlink_recoveries, pcie_replays;
  uint64_t throttle_reasons, leaked_bytes;
  uint32_t pcie_width;  ///< 0 for all its lanes
  uint32_t nvlinks_down;
  uint32_t recovery_action;
  uint32_t fabric_faults;
  uint32_t failing_queries;
  int32_t failing_status;  ///< NVML's; 0 stands for a lost GPU's
};

struct DriverEvent {
  uint64_t type;
  uint32_t xid, gpu_instance;
};

/// Plain data, and part of each Gpu.
struct Signals {
  Symptoms symptoms;
  uint32_t remap, wear;
  uint64_t lifetime_corrected_errors, lifetime_uncorrected_errors;
  uint64_t remapped_correctable, remapped_uncorrectable;  ///< rows, or retired pages
  Survives survives;
  uint32_t resets;
  uint32_t event_count;
  DriverEvent events[16];  ///< the latest
};

}  // namespace davit::sim
