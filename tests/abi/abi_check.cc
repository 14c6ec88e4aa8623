// Holds davit's own declarations of NVML and CUDA against NVIDIA's headers.

#include <cudaTypedefs.h>

#include "check.h"
#include "tenant_abi.h"

namespace davit::nvml {

DAVIT_NVML_FUNCTIONS(CHECK)
static_assert(kSuccess == NVML_SUCCESS && kUninitialized == NVML_ERROR_UNINITIALIZED);
static_assert(kInvalidArgument == NVML_ERROR_INVALID_ARGUMENT && kNotSupported == NVML_ERROR_NOT_SUPPORTED);
static_assert(kNotFound == NVML_ERROR_NOT_FOUND && kInsufficientSize == NVML_ERROR_INSUFFICIENT_SIZE);
static_assert(kDriverNotLoaded == NVML_ERROR_DRIVER_NOT_LOADED && kFunctionNotFound == NVML_ERROR_FUNCTION_NOT_FOUND);
static_assert(kGpuIsLost == NVML_ERROR_GPU_IS_LOST && kVersionMismatch == NVML_ERROR_LIB_RM_VERSION_MISMATCH);
static_assert(offsetof(FieldValue, status) == offsetof(nvmlFieldValue_t, nvmlReturn));
static_assert(offsetof(FieldValue, wide) == offsetof(nvmlFieldValue_t, value));
static_assert(kTextSize >= NVML_DEVICE_UUID_V2_BUFFER_SIZE);
static_assert(kTextSize >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);
static_assert(kMaxNvLinks >= NVML_NVLINK_MAX_LINKS && kNvLinkToSwitch == NVML_NVLINK_DEVICE_TYPE_SWITCH);
static_assert(offsetof(PciInfo, domain) == offsetof(nvmlPciInfo_t, domain));
static_assert(offsetof(PciInfo, device_id) == offsetof(nvmlPciInfo_t, pciDeviceId));
static_assert(offsetof(PciInfo, bus_id) == offsetof(nvmlPciInfo_t, busId));
static_assert(offsetof(Memory, total) == offsetof(nvmlMemory_t, total));
static_assert(offsetof(Memory, used) == offsetof(nvmlMemory_t, used));
static_assert(offsetof(Attributes, decoders) == offsetof(nvmlDeviceAttributes_t, sharedDecoderCount));
static_assert(offsetof(Attributes, gpu_slices) == offsetof(nvmlDeviceAttributes_t, gpuInstanceSliceCount));
static_assert(offsetof(FabricInfo, clique) == offsetof(nvmlGpuFabricInfo_t, cliqueId));
static_assert(offsetof(FabricInfo, state) == offsetof(nvmlGpuFabricInfo_t, state));
static_assert(kFabricJoined == NVML_GPU_FABRIC_STATE_COMPLETED);
static_assert(kNoPermission == NVML_ERROR_NO_PERMISSION && kResetRequired == NVML_ERROR_RESET_REQUIRED);
static_assert(kInUse == NVML_ERROR_IN_USE && kInsufficientResources == NVML_ERROR_INSUFFICIENT_RESOURCES);
static_assert(kExclusiveProcess == NVML_COMPUTEMODE_EXCLUSIVE_PROCESS &&
              kVgpuGuest == NVML_GPU_VIRTUALIZATION_MODE_VGPU);
static_assert(kInstanceProfileKinds >= NVML_GPU_INSTANCE_PROFILE_COUNT &&
              kComputeProfileKinds >= NVML_COMPUTE_INSTANCE_PROFILE_COUNT);
static_assert(InstanceProfile().version == nvmlGpuInstanceProfileInfo_v2);
static_assert(offsetof(InstanceProfile, ofa_engines) == offsetof(nvmlGpuInstanceProfileInfo_v2_t, ofaCount));
static_assert(offsetof(InstanceProfile, name) == offsetof(nvmlGpuInstanceProfileInfo_v2_t, name));
static_assert(offsetof(InstanceInfo, placement) == offsetof(nvmlGpuInstanceInfo_t, placement));
static_assert(offsetof(Process, gpu_instance) == offsetof(nvmlProcessInfo_t, gpuInstanceId));
static_assert(MemoryV2().version == nvmlMemory_v2);
static_assert(offsetof(MemoryV2, used) == offsetof(nvmlMemory_v2_t, used));
static_assert(offsetof(Licences, features[1].state) ==
              offsetof(nvmlGridLicensableFeatures_t, gridLicensableFeatures[1].featureState));
#define CHECK_HOOK(name, parameters, since) CHECK(name, parameters)
DAVIT_NVML_HOOKS(CHECK_HOOK)
// The order of brand_name()'s table.
static_assert(NVML_BRAND_TESLA == 2 && NVML_BRAND_GEFORCE == 5 && NVML_BRAND_NVIDIA_VAPPS == 7);
static_assert(NVML_BRAND_NVIDIA_CLOUD_GAMING == 11 && NVML_BRAND_NVIDIA == 14 && NVML_BRAND_TITAN_RTX == 16);

}  // namespace davit::nvml

namespace davit::cuda {

// CUDA 13 declares it only as a type.
extern std::remove_pointer_t<PFN_cuCtxCreate_v3020> cuCtxCreate_v2;
DAVIT_CUDA_FUNCTIONS(CHECK)
static_assert(kNotReady == CUDA_ERROR_NOT_READY && kMultiprocessors == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kThreadsPerMultiprocessor == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
static_assert(kPoolReserved == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT && kPoolUsed == CU_MEMPOOL_ATTR_USED_MEM_CURRENT);
static_assert(kOnDevice == CU_MEM_LOCATION_TYPE_DEVICE && kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kManagedAllocation == CU_MEM_ALLOCATION_TYPE_MANAGED);
static_assert(kLegacyStream == CU_GET_PROC_ADDRESS_LEGACY_STREAM &&
              kPerThreadStream == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
static_assert(kLayeredArray == CUDA_ARRAY3D_LAYERED && kCubemapArray == CUDA_ARRAY3D_CUBEMAP);
static_assert(kSparseArray == CUDA_ARRAY3D_SPARSE && kDeferredArray == CUDA_ARRAY3D_DEFERRED_MAPPING);
static_assert(offsetof(AllocationProperties, location) == offsetof(CUmemAllocationProp, location));
static_assert(offsetof(PoolProperties, location) == offsetof(CUmemPoolProps, location));
static_assert(offsetof(ArrayShape, flags) == offsetof(CUDA_ARRAY3D_DESCRIPTOR, Flags));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));

// Each form is held against the type that NVIDIA names for that very version, which checks the version too.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CHECK_AGAINST(type, parameters) \
  static_assert(same_signature(static_cast<int(*) parameters>(nullptr), static_cast<type>(nullptr)));
#define CHECK_FORM(name, parameters, since) CHECK_AGAINST(PFN_##name##_v##since, parameters)
#define CHECK_TWIN(name, parameters, since) CHECK_AGAINST(PFN_##name##_v##since##_ptsz, parameters)
// NOLINTEND(bugprone-macro-parentheses)
#define SUFFIXED(name, suffix, since) using PFN_##name##_##suffix##_v##since = PFN_##name##_v##since;
SUFFIXED(cuGetProcAddress, v2, 12000)
SUFFIXED(cuDeviceTotalMem, v2, 3020)
SUFFIXED(cuMemGetInfo, v2, 3020)
SUFFIXED(cuCtxCreate, v2, 3020)
SUFFIXED(cuCtxCreate, v3, 11040)
SUFFIXED(cuCtxCreate, v4, 12050)
SUFFIXED(cuCtxSynchronize, v2, 13000)
SUFFIXED(cuCtxDestroy, v2, 4000)
SUFFIXED(cuDevicePrimaryCtxRelease, v2, 11000)
SUFFIXED(cuDevicePrimaryCtxReset, v2, 11000)
SUFFIXED(cuMemAlloc, v2, 3020)
SUFFIXED(cuMemAllocPitch, v2, 3020)
SUFFIXED(cuMemFree, v2, 3020)
SUFFIXED(cuArrayCreate, v2, 3020)
SUFFIXED(cuArray3DCreate, v2, 3020)
SUFFIXED(cuDeviceGetUuid, v2, 11040)
SUFFIXED(cuStreamBeginCapture, v2, 10010)
SUFFIXED(cuMemHostRegister, v2, 6050)
// The header keeps these two for NVIDIA's own use.
using PFN_cuDevicePrimaryCtxRelease_v7000 = PFN_cuDevicePrimaryCtxRelease_v11000;
using PFN_cuDevicePrimaryCtxReset_v7000 = PFN_cuDevicePrimaryCtxReset_v11000;
DAVIT_STREAM_HOOKS(CHECK_TWIN)
DAVIT_PLAIN_HOOKS(CHECK_FORM)
DAVIT_LIMIT_CALLS(CHECK_FORM)
DAVIT_TENANT_CALLS(CHECK_FORM)
static_assert(kInvalidValue == CUDA_ERROR_INVALID_VALUE && kNotInitialized == CUDA_ERROR_NOT_INITIALIZED);
static_assert(kNoDevice == CUDA_ERROR_NO_DEVICE && kInvalidDevice == CUDA_ERROR_INVALID_DEVICE);
static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && kStubLibrary == CUDA_ERROR_STUB_LIBRARY);
static_assert(kDeviceUnavailable == CUDA_ERROR_DEVICE_UNAVAILABLE && kInvalidContext == CUDA_ERROR_INVALID_CONTEXT);
static_assert(kUncorrectableEcc == CUDA_ERROR_ECC_UNCORRECTABLE && kInvalidPtx == CUDA_ERROR_INVALID_PTX);
static_assert(kJitCompilerNotFound == CUDA_ERROR_JIT_COMPILER_NOT_FOUND && kNotFound == CUDA_ERROR_NOT_FOUND);
static_assert(kUnknown == CUDA_ERROR_UNKNOWN);
static_assert(kInvalidHandle == CUDA_ERROR_INVALID_HANDLE && kIllegalAddress == CUDA_ERROR_ILLEGAL_ADDRESS);
static_assert(kSystemNotReady == CUDA_ERROR_SYSTEM_NOT_READY);
static_assert(kDriverMismatch == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
static_assert(kCompatNotSupported == CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
static_assert(kIntegrated == CU_DEVICE_ATTRIBUTE_INTEGRATED);
static_assert(kComputeCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kComputeCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

}  // namespace davit::cuda
