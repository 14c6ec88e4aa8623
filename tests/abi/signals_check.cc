#include <cuda.h>

#include "check.h"
#include "host/cuda_exercise_abi.h"
#include "host/nvml_signals_abi.h"

namespace davit::nvml {

DAVIT_NVML_SIGNALS_FUNCTIONS(CHECK)
static_assert(kTimeout == NVML_ERROR_TIMEOUT && kSinceReset == NVML_VOLATILE_ECC);
static_assert(kCorrected == NVML_MEMORY_ERROR_TYPE_CORRECTED && kUncorrected == NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
static_assert(kRetirementCauses == NVML_PAGE_RETIREMENT_CAUSE_COUNT &&
              kFabricJoining == NVML_GPU_FABRIC_STATE_IN_PROGRESS);
static_assert(kPowerCap == nvmlClocksEventReasonSwPowerCap && kHardwareSlowdown == nvmlClocksThrottleReasonHwSlowdown);
static_assert(kSoftwareThermal == nvmlClocksEventReasonSwThermalSlowdown &&
              kHardwareThermal == nvmlClocksThrottleReasonHwThermalSlowdown &&
              kPowerBrake == nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
static_assert(kNvLinkErrorTotals[0] == NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL &&
              kNvLinkErrorTotals[1] == NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL &&
              kNvLinkErrorTotals[2] == NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL &&
              kNvLinkRecoveryTotals[0] == NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL);
static_assert(kNvLinkErrorFields[0] == NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY &&
              kNvLinkErrorFields[1] == NVML_FI_DEV_NVLINK_ERROR_DL_CRC &&
              kNvLinkErrorFields[2] == NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS &&
              kNvLinkRecoveryFields[0] == NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY &&
              kNvLinkRecoveryFields[1] == NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS);
static_assert(kUnknown == NVML_ERROR_UNKNOWN && kWrongStructVersion == NVML_ERROR_ARGUMENT_VERSION_MISMATCH);
static_assert(kLifetime == NVML_AGGREGATE_ECC && kPassedThrough == NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH);
static_assert(kWideComputeKind == NVML_COMPUTE_INSTANCE_PROFILE_1_SLICE_REV1);
static_assert(SramStatus().version == nvmlEccSramErrorStatus_v1 && RepairStatus().version == nvmlRepairStatus_v1);
static_assert(offsetof(SramStatus, is_over_threshold) == offsetof(nvmlEccSramErrorStatus_t, bThresholdExceeded));
static_assert(offsetof(RepairStatus, is_tpc_pending) == offsetof(nvmlRepairStatus_t, bTpcRepairPending));
static_assert(sizeof(UnrepairableStatus) == sizeof(nvmlUnrepairableMemoryStatus_v1_t));
static_assert(kFabricHealthV2 == nvmlGpuFabricInfo_v2 && kFabricHealthV3 == nvmlGpuFabricInfo_v3);
static_assert(offsetof(FabricHealth, info.state) == offsetof(nvmlGpuFabricInfoV_t, state) &&
              offsetof(FabricHealth, mask) == offsetof(nvmlGpuFabricInfoV_t, healthMask) &&
              offsetof(FabricHealth, summary) == offsetof(nvmlGpuFabricInfoV_t, healthSummary));
static_assert(kFabricNotStarted == NVML_GPU_FABRIC_STATE_NOT_STARTED);
static_assert(kFabricHealthy == NVML_GPU_FABRIC_HEALTH_SUMMARY_HEALTHY &&
              kFabricUnhealthy == NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY &&
              kFabricLimited == NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY);
static_assert(kLowBandwidth == NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW &&
              kRouteRecovery == NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY &&
              kRouteUnhealthy == NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY &&
              kTimeoutRecovery == NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY);
static_assert(kFlagTrue == NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE &&
              kFlagFalse == NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_FALSE);
static_assert(kConfigurationShift == NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION &&
              kWellConfigured == NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE);
static_assert(kRecoveryField == NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
static_assert(+kRecoverByReset == +NVML_GPU_RECOVERY_ACTION_GPU_RESET &&
              +kRecoverByReboot == +NVML_GPU_RECOVERY_ACTION_NODE_REBOOT &&
              +kDrainPeers == +NVML_GPU_RECOVERY_ACTION_DRAIN_P2P &&
              +kDrainAndReset == +NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET);
static_assert(kDoubleBitEvent == nvmlEventTypeDoubleBitEccError && kXidEvent == nvmlEventTypeXidCriticalError);
static_assert(kUnavailableEvent == nvmlEventTypeGpuUnavailableError &&
              kRecoveryEvent == nvmlEventTypeGpuRecoveryAction);
static_assert(offsetof(Event, xid) == offsetof(nvmlEventData_t, eventData));
static_assert(offsetof(Event, gpu_instance) == offsetof(nvmlEventData_t, gpuInstanceId));

}  // namespace davit::nvml

namespace davit::cuda {

DAVIT_CUDA_EXERCISE_FUNCTIONS(CHECK)

}  // namespace davit::cuda
