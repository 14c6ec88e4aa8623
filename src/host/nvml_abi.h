#pragma once

// The part of NVML's ABI that davit uses. tests/abi holds it against NVIDIA's header.

namespace davit::nvml {

using Status = int;
constexpr Status kSuccess = 0;
constexpr Status kUninitialized = 1;
constexpr Status kInvalidArgument = 2;
constexpr Status kNotSupported = 3;
constexpr Status kNoPermission = 4;
constexpr Status kNotFound = 6;
constexpr Status kInsufficientSize = 7;
constexpr Status kDriverNotLoaded = 9;
constexpr Status kFunctionNotFound = 13;
constexpr Status kGpuIsLost = 15;
constexpr Status kResetRequired = 16;
constexpr Status kVersionMismatch = 18;
constexpr Status kInUse = 19;
constexpr Status kInsufficientResources = 23;
constexpr Status kWrongStructVersion = 25;
constexpr Status kUnknown = 999;

constexpr unsigned kTextSize = 96;
constexpr unsigned kMaxNvLinks = 36;
constexpr unsigned kNvLinkToSwitch = 2;

using Device = struct OpaqueDevice*;

struct PciInfo {
  char legacy_bus_id[16];
  unsigned domain, bus, device, device_id, subsystem_id;
  char bus_id[32];
};

struct Memory {
  unsigned long long total, free, used;
};

struct MemoryV2 {
  unsigned version = sizeof(MemoryV2) | 2 << 24;
  unsigned long long total = 0, reserved = 0, free = 0, used = 0;
};

struct Process {
  unsigned pid;
  unsigned long long bytes;
  unsigned gpu_instance, compute_instance;
};
constexpr unsigned kNoInstance = 0xffffffff;
constexpr unsigned kExclusiveProcess = 3;

constexpr unsigned kPassedThrough = 1, kVgpuGuest = 2;
struct Licences {
  int supported;
  unsigned count;
  struct {
    unsigned code, state;
    char info[128], product[128];
    unsigned enabled, expiry[4];
  } features[3];
};

using Instance = struct OpaqueInstance*;  ///< a GPU instance or a compute instance
constexpr unsigned kInstanceProfileKinds = 18;
constexpr unsigned kComputeProfileKinds = 9;
constexpr unsigned kWideComputeKind = 7;  ///< one slice with more multiprocessors, so that fewer fit

struct InstanceProfile {
  unsigned version = sizeof(InstanceProfile) | 2 << 24;
  unsigned id = 0, has_p2p = 0, slices = 0, max_count = 0, multiprocessors = 0;
  unsigned copy_engines = 0, decoders = 0, encoders = 0, jpeg_engines = 0, ofa_engines = 0;
  unsigned long long memory_mib = 0;
  char name[kTextSize] = {};
};
struct ComputeProfile {
  unsigned id, slices, max_count, multiprocessors, shared_engines[5];
};
struct Placement {
  unsigned start, size;
};
struct InstanceInfo {
  Device device;
  unsigned id, profile;
  Placement placement;
};

struct Attributes {
  unsigned multiprocessors, copy_engines, decoders, encoders, jpeg_engines, ofa_engines, gpu_slices, compute_slices;
  unsigned long long memory_mib;
};

struct FieldValue {
  enum Type : unsigned { kDouble, kUnsigned, kUnsignedLong, kUnsignedLongLong, kLongLong, kInt, kUnsignedShort };
  unsigned id = 0, scope = 0;
  long long timestamp = 0, latency = 0;
  Type type = kUnsignedLongLong;
  Status status = kNotSupported;
  union {
    unsigned long long wide = 0;
    unsigned narrow;
    double real;
  };

  unsigned long long whole() const {
    if (type == kDouble) return static_cast<unsigned long long>(real);
    return type == kUnsignedShort ? narrow & 0xffff : type == kUnsigned || type == kInt ? narrow : wide;
  }
};

constexpr unsigned char kFabricJoined = 3;
struct FabricInfo {
  unsigned char cluster[16];
  Status status;
  unsigned clique;
  unsigned char state;
};

}  // namespace davit::nvml

/// F(name, parameters) for each function; all return a Status.
#define DAVIT_NVML_FUNCTIONS(F)                                                                    \
  F(nvmlInit_v2, ())                                                                               \
  F(nvmlShutdown, ())                                                                              \
  F(nvmlSystemGetDriverVersion, (char*, unsigned))                                                 \
  F(nvmlSystemGetCudaDriverVersion, (int*))                                                        \
  F(nvmlDeviceGetCount_v2, (unsigned*))                                                            \
  F(nvmlDeviceGetHandleByIndex_v2, (unsigned, Device*))                                            \
  F(nvmlDeviceGetUUID, (Device, char*, unsigned))                                                  \
  F(nvmlDeviceGetName, (Device, char*, unsigned))                                                  \
  F(nvmlDeviceGetMinorNumber, (Device, unsigned*))                                                 \
  F(nvmlDeviceGetPciInfo_v3, (Device, PciInfo*))                                                   \
  F(nvmlDeviceGetMemoryInfo, (Device, Memory*))                                                    \
  F(nvmlDeviceGetMemoryInfo_v2, (Device, MemoryV2*))                                               \
  F(nvmlDeviceGetCudaComputeCapability, (Device, int*, int*))                                      \
  F(nvmlDeviceGetFieldValues, (Device, int, FieldValue*))                                          \
  F(nvmlDeviceGetBrand, (Device, unsigned*))                                                       \
  F(nvmlDeviceGetNvLinkState, (Device, unsigned, unsigned*))                                       \
  F(nvmlDeviceGetNvLinkRemotePciInfo_v2, (Device, unsigned, PciInfo*))                             \
  F(nvmlDeviceGetNvLinkRemoteDeviceType, (Device, unsigned, unsigned*))                            \
  F(nvmlDeviceGetMigMode, (Device, unsigned*, unsigned*))                                          \
  F(nvmlDeviceGetMaxMigDeviceCount, (Device, unsigned*))                                           \
  F(nvmlDeviceGetMigDeviceHandleByIndex, (Device, unsigned, Device*))                              \
  F(nvmlDeviceGetAttributes_v2, (Device, Attributes*))                                             \
  F(nvmlDeviceGetGpuFabricInfo, (Device, FabricInfo*))                                             \
  F(nvmlDeviceGetGpuInstanceId, (Device, unsigned*))                                               \
  F(nvmlDeviceGetComputeInstanceId, (Device, unsigned*))                                           \
  F(nvmlDeviceGetHandleByUUID, (const char*, Device*))                                             \
  F(nvmlDeviceGetHandleByPciBusId_v2, (const char*, Device*))                                      \
  F(nvmlDeviceGetPersistenceMode, (Device, unsigned*))                                             \
  F(nvmlDeviceGetComputeMode, (Device, unsigned*))                                                 \
  F(nvmlDeviceSetComputeMode, (Device, unsigned))                                                  \
  F(nvmlDeviceGetComputeRunningProcesses_v3, (Device, unsigned*, Process*))                        \
  F(nvmlDeviceGetGraphicsRunningProcesses_v3, (Device, unsigned*, Process*))                       \
  F(nvmlDeviceGetMPSComputeRunningProcesses_v3, (Device, unsigned*, Process*))                     \
  F(nvmlDeviceGetVirtualizationMode, (Device, unsigned*))                                          \
  F(nvmlDeviceGetGridLicensableFeatures_v4, (Device, Licences*))                                   \
  F(nvmlVgpuTypeGetName, (unsigned, char*, unsigned*))                                             \
  F(nvmlDeviceSetMigMode, (Device, unsigned, Status*))                                             \
  F(nvmlDeviceGetGpuInstanceProfileInfoV, (Device, unsigned, InstanceProfile*))                    \
  F(nvmlDeviceGetGpuInstancePossiblePlacements_v2, (Device, unsigned, Placement*, unsigned*))      \
  F(nvmlDeviceGetGpuInstances, (Device, unsigned, Instance*, unsigned*))                           \
  F(nvmlDeviceGetGpuInstanceById, (Device, unsigned, Instance*))                                   \
  F(nvmlDeviceCreateGpuInstanceWithPlacement, (Device, unsigned, const Placement*, Instance*))     \
  F(nvmlGpuInstanceGetInfo, (Instance, InstanceInfo*))                                             \
  F(nvmlGpuInstanceDestroy, (Instance))                                                            \
  F(nvmlGpuInstanceGetComputeInstanceProfileInfo, (Instance, unsigned, unsigned, ComputeProfile*)) \
  F(nvmlGpuInstanceGetComputeInstances, (Instance, unsigned, Instance*, unsigned*))                \
  F(nvmlGpuInstanceCreateComputeInstance, (Instance, unsigned, Instance*))                         \
  F(nvmlComputeInstanceDestroy, (Instance))
