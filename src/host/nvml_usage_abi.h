#pragma once

// The part of NVML's ABI for a GPU's usage. tests/abi holds it against NVIDIA's header.

#include "host/nvml_abi.h"

namespace davit::nvml {

constexpr unsigned kSmClock = 1, kMemoryClock = 2, kVideoClock = 3;
constexpr unsigned kDieSensor = 0;
constexpr unsigned kBusySamples = 1;
constexpr unsigned kSlowestState = 15;  ///< a higher number says that the performance state is unknown

struct Utilization {
  unsigned gpu, memory;
};

struct TimedValue {
  unsigned long long microseconds;
  union {
    unsigned narrow;
    unsigned long long wide;
  };
};

struct ProcessUtilization {
  unsigned pid;
  unsigned long long microseconds;
  unsigned multiprocessors, memory, encoder, decoder;
};

/// F(our name, id, NVIDIA's name after NVML_FI_DEV_)
#define DAVIT_NVML_USAGE_FIELDS(F)                         \
  F(ecc_single_volatile, 3, ECC_SBE_VOL_TOTAL)             \
  F(ecc_double_volatile, 4, ECC_DBE_VOL_TOTAL)             \
  F(ecc_single_lifetime, 5, ECC_SBE_AGG_TOTAL)             \
  F(ecc_double_lifetime, 6, ECC_DBE_AGG_TOTAL)             \
  F(retired_single, 29, RETIRED_SBE)                       \
  F(retired_double, 30, RETIRED_DBE)                       \
  F(retired_pending, 31, RETIRED_PENDING)                  \
  F(power_throttled_ns, 74, PERF_POLICY_POWER)             \
  F(thermal_throttled_ns, 75, PERF_POLICY_THERMAL)         \
  F(sync_boost_throttled_ns, 76, PERF_POLICY_SYNC_BOOST)   \
  F(board_throttled_ns, 77, PERF_POLICY_BOARD_LIMIT)       \
  F(low_use_throttled_ns, 78, PERF_POLICY_LOW_UTILIZATION) \
  F(reliability_throttled_ns, 79, PERF_POLICY_RELIABILITY)
/// The same, of those that are read only when a metric needs them.
#define DAVIT_NVML_EXTRA_FIELDS(F)                             \
  F(nvlink_flit_errors, 38, NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL) \
  F(nvlink_data_errors, 45, NVLINK_CRC_DATA_ERROR_COUNT_TOTAL) \
  F(nvlink_replays, 52, NVLINK_REPLAY_ERROR_COUNT_TOTAL)       \
  F(nvlink_recoveries, 59, NVLINK_RECOVERY_ERROR_COUNT_TOTAL)

/// Set in the sampler's environment, it has those read too.
constexpr const char* kExtrasVariable = "DAVIT_EXTRA_READINGS";

constexpr unsigned kPcieSent = 0, kPcieReceived = 1;
constexpr unsigned kOemInforom = 0, kEccInforom = 1, kPowerInforom = 2;

constexpr unsigned kMemoryTemperatureField = 82;
constexpr unsigned kNvLinkSentField = 138, kNvLinkReceivedField = 139;  ///< in KiB
constexpr unsigned kAllNvLinks = 0xffffffff;

/// F(our name, id, NVIDIA's name after NVML_GPM_METRIC_)
#define DAVIT_NVML_GPM_METRICS(F)                       \
  F(engine_percent, 1, GRAPHICS_UTIL)                   \
  F(sm_percent, 2, SM_UTIL)                             \
  F(occupancy_percent, 3, SM_OCCUPANCY)                 \
  F(tensor_percent, 5, ANY_TENSOR_UTIL)                 \
  F(dram_percent, 10, DRAM_BW_UTIL)                     \
  F(fp64_percent, 11, FP64_UTIL)                        \
  F(fp32_percent, 12, FP32_UTIL)                        \
  F(fp16_percent, 13, FP16_UTIL)                        \
  F(pcie_sent_mibps, 20, PCIE_TX_PER_SEC)               \
  F(pcie_received_mibps, 21, PCIE_RX_PER_SEC)           \
  F(nvlink_received_mibps, 60, NVLINK_TOTAL_RX_PER_SEC) \
  F(nvlink_sent_mibps, 61, NVLINK_TOTAL_TX_PER_SEC)

using GpmSample = Instance;  ///< as opaque
constexpr unsigned kGpmVersion = 1;
struct GpmSupport {
  unsigned version, is_supported;
};
struct GpmQuery {
  unsigned version, count;
  GpmSample earlier, later;
  struct Metric {
    unsigned id;
    Status status;
    double value;
    char* names[3];
  } metrics[333];  ///< it has grown with the driver, under one version
};

}  // namespace davit::nvml

#define DAVIT_NVML_USAGE_FUNCTIONS(F)                                                                \
  F(nvmlDeviceGetClockInfo, (Device, unsigned, unsigned*))                                           \
  F(nvmlDeviceGetTemperature, (Device, unsigned, unsigned*))                                         \
  F(nvmlDeviceGetFanSpeed, (Device, unsigned*))                                                      \
  F(nvmlDeviceGetPerformanceState, (Device, unsigned*))                                              \
  F(nvmlDeviceGetPowerUsage, (Device, unsigned*))                                                    \
  F(nvmlDeviceGetEnforcedPowerLimit, (Device, unsigned*))                                            \
  F(nvmlDeviceGetTotalEnergyConsumption, (Device, unsigned long long*))                              \
  F(nvmlDeviceGetUtilizationRates, (Device, Utilization*))                                           \
  F(nvmlDeviceGetEncoderUtilization, (Device, unsigned*, unsigned*))                                 \
  F(nvmlDeviceGetDecoderUtilization, (Device, unsigned*, unsigned*))                                 \
  F(nvmlDeviceGetSamples, (Device, unsigned, unsigned long long, unsigned*, unsigned*, TimedValue*)) \
  F(nvmlDeviceGetProcessUtilization, (Device, ProcessUtilization*, unsigned*, unsigned long long))   \
  F(nvmlDeviceGetApplicationsClock, (Device, unsigned, unsigned*))                                   \
  F(nvmlDeviceGetPcieThroughput, (Device, unsigned, unsigned*))                                      \
  F(nvmlDeviceGetSerial, (Device, char*, unsigned))                                                  \
  F(nvmlDeviceGetVbiosVersion, (Device, char*, unsigned))                                            \
  F(nvmlDeviceGetInforomVersion, (Device, unsigned, char*, unsigned))                                \
  F(nvmlDeviceGetInforomImageVersion, (Device, char*, unsigned))                                     \
  F(nvmlSystemGetNVMLVersion, (char*, unsigned))                                                     \
  F(nvmlGpmQueryDeviceSupport, (Device, GpmSupport*))                                                \
  F(nvmlGpmSampleAlloc, (GpmSample*))                                                                \
  F(nvmlGpmSampleGet, (Device, GpmSample))                                                           \
  F(nvmlGpmMigSampleGet, (Device, unsigned, GpmSample))                                              \
  F(nvmlGpmMetricsGet, (GpmQuery*))
