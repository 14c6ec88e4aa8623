// libnvidia-ml on simulated silicon.

#include "driver/nvml.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <initializer_list>

#include "mig.h"

using namespace davit::nvml;
using namespace davit::sim;

namespace {

constexpr unsigned kMaxMigs = sizeof(Gpu::migs) / sizeof(MigDevice);

/// For each GPU that this process can reach: the GPU, then its MIG devices.
OpaqueDevice handles[kMaxGpus][1 + kMaxMigs];
unsigned visible = 0;
int users = 0;

/// DOMAIN:BUS:DEVICE.FUNCTION, with a domain of any length.
PciInfo parse_address(const char* text) {
  PciInfo pci{};
  for (auto* part : {&pci.domain, &pci.bus, &pci.device}) {
    char* end = nullptr;
    *part = std::strtoul(text, &end, 16);
    text = end + (*end != '\0');
  }
  give_text(pci.legacy_bus_id, sizeof pci.legacy_bus_id, "%04X:%02X:%02X.%.1s", pci.domain, pci.bus, pci.device, text);
  give_text(pci.bus_id, sizeof pci.bus_id, "%08X:%02X:%02X.%.1s", pci.domain, pci.bus, pci.device, text);
  return pci;
}

Status give_pci(PciInfo* out, const Gpu& gpu) {
  if (!gpu.bus_id[0]) return kNotSupported;
  auto pci = parse_address(gpu.bus_id);
  pci.device_id = gpu.device_id << 16 | 0x10de;
  return give(out, pci);
}

template <typename Query>
Status with_link(Device device, unsigned link, const Query& query) {
  return with(device, [&](const Gpu& gpu) {
    return gpu.nvlink_count == 0 ? kNotSupported : link >= gpu.nvlink_count ? kInvalidArgument : query(gpu);
  });
}

}  // namespace

Status davit::sim::check(Device device) {
  if (users == 0) return kUninitialized;
  if (!device || !device->gpu) return kInvalidArgument;
  return responds(*device->gpu) ? kSuccess : kGpuIsLost;
}

void davit::sim::list_mig_devices(Device parent) {
  auto* row = parent;
  std::memset(row + 1, 0, kMaxMigs * sizeof *row);
  for (unsigned m = 0; m < parent->gpu->mig_count; ++m) {
    if (can_reach(*parent->gpu, parent->gpu->migs[m])) *++row = {parent->gpu, &parent->gpu->migs[m]};
  }
}

Status nvmlInit_v2() {
  auto& live = state();
  __atomic_add_fetch(&live.init_count, 1, __ATOMIC_RELAXED);
  if (live.init_delay_ms) usleep(live.init_delay_ms * 1000);
  if (!can_reach_driver()) return kDriverNotLoaded;
  if (std::strcmp(live.driver_version, installed().driver_version) != 0) return kVersionMismatch;
  if (users++ > 0) return kSuccess;
  visible = 0;
  for (unsigned i = 0; i < live.gpu_count; ++i) {
    auto& gpu = live.gpus[i];
    if (!can_reach(gpu)) continue;
    auto* row = handles[visible++];
    *row = {&gpu, nullptr};
    hold(gpu);
    list_mig_devices(row);
  }
  return kSuccess;
}

Status nvmlShutdown() {
  if (users == 1) let_go_of_all();
  return users == 0 ? kUninitialized : give(&users, users - 1);
}

SIM_EXPORT const char* nvmlErrorString(Status status) {
  switch (status) {
    case kSuccess:
      return "Success";
    case kUninitialized:
      return "Uninitialized";
    case kInvalidArgument:
      return "Invalid Argument";
    case kNotSupported:
      return "Not Supported";
    case kNotFound:
      return "Not Found";
    case kInsufficientSize:
      return "Insufficient Size";
    case kDriverNotLoaded:
      return "Driver Not Loaded";
    case kGpuIsLost:
      return "GPU is lost";
    case kVersionMismatch:
      return "Driver/library version mismatch";
    case kNoPermission:
      return "Insufficient Permissions";
    case kInUse:
      return "In use by another client";
    case kResetRequired:
      return "GPU requires reset";
    case kInsufficientResources:
      return "Insufficient resources";
    default:
      return "Unknown Error";
  }
}

Status nvmlSystemGetDriverVersion(char* out, unsigned size) {
  return give_text(out, size, "%s", state().driver_version);
}
Status nvmlSystemGetCudaDriverVersion(int* out) { return give(out, installed().cuda_version); }
Status nvmlDeviceGetCount_v2(unsigned* out) { return users == 0 ? kUninitialized : give(out, visible); }

Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* out) {
  Device device = index < visible ? handles[index] : nullptr;
  return with(device, [&](const Gpu&) { return give(out, device); });
}

Status nvmlDeviceGetHandleByPciBusId_v2(const char* address, Device* out) {
  if (!address) return kInvalidArgument;
  for (unsigned i = 0; i < visible; ++i) {
    if (std::strcmp(parse_address(address).bus_id, parse_address(handles[i]->gpu->bus_id).bus_id) == 0)
      return nvmlDeviceGetHandleByIndex_v2(i, out);
  }
  return kNotFound;
}

/// As NVIDIA's header says, it fails if any GPU is lost.
Status nvmlDeviceGetHandleByUUID(const char* uuid, Device* out) {
  for (unsigned i = 0; i < visible; ++i) {
    if (handles[i]->gpu->fault == Fault::kLost) return kGpuIsLost;
  }
  for (unsigned i = 0; i < visible; ++i) {
    for (auto& handle : handles[i]) {
      if (!handle.gpu || std::strcmp(uuid, handle.mig ? handle.mig->uuid : handle.gpu->uuid) != 0) continue;
      return with(&handle, [&](const Gpu&) { return give(out, &handle); });
    }
  }
  return kNotFound;
}

SIM_EXPORT Status nvmlDeviceGetIndex(Device device, unsigned* out) {
  return with(device, [&](const Gpu&) {
    const auto position = static_cast<size_t>(reinterpret_cast<char*>(device) - reinterpret_cast<char*>(handles));
    return give(out, device->mig ? position % sizeof handles[0] / sizeof *device - 1 : position / sizeof handles[0]);
  });
}

Status nvmlDeviceGetUUID(Device device, char* out, unsigned size) {
  return with(device,
              [&](const Gpu& gpu) { return give_text(out, size, "%s", device->mig ? device->mig->uuid : gpu.uuid); });
}

Status nvmlDeviceGetName(Device device, char* out, unsigned size) {
  return with(device, [&](const Gpu& gpu) {
    return device->mig ? give_text(out, size, "%s MIG %.*s", gpu.name,
                                   static_cast<int>(std::strcspn(device->mig->profile, "+")), device->mig->profile)
                       : give_text(out, size, "%s", gpu.name);
  });
}

Status nvmlDeviceGetMinorNumber(Device device, unsigned* out) {
  return with(device, [&](const Gpu& gpu) {
    return state().platform == Platform::kLinux ? give(out, gpu.minor) : kNotSupported;
  });
}

Status nvmlDeviceGetPciInfo_v3(Device device, PciInfo* out) {
  return with(device, [&](const Gpu& gpu) { return give_pci(out, gpu); });
}

Status nvmlDeviceGetCudaComputeCapability(Device device, int* major, int* minor) {
  return with(device, [&](const Gpu& gpu) { return give(major, gpu.compute_major) | give(minor, gpu.compute_minor); });
}

Status nvmlDeviceGetBrand(Device device, unsigned* out) {
  return with(device, [&](const Gpu& gpu) { return give(out, gpu.brand); });
}

Status nvmlDeviceGetPersistenceMode(Device device, unsigned* out) {
  return with(device, [&](const Gpu& gpu) {
    return state().platform == Platform::kLinux ? give(out, gpu.board.is_persistent) : kNotSupported;
  });
}

Status nvmlDeviceGetNvLinkState(Device device, unsigned link, unsigned* out) {
  return with_link(device, link, [&](const Gpu& gpu) { return give(out, link >= gpu.signals.symptoms.nvlinks_down); });
}

Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, PciInfo* out) {
  return with_link(device, link, [&](const Gpu& gpu) {
    return gpu.nvlink_peer < 0 ? kNotSupported : give_pci(out, state().gpus[gpu.nvlink_peer]);
  });
}

Status nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, unsigned* out) {
  return with_link(device, link, [&](const Gpu& gpu) { return give(out, gpu.nvlink_peer < 0 ? kNvLinkToSwitch : 0); });
}

Status nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
  return with(device, [&](const Gpu& gpu) {
    return gpu.mig_capable ? give(current, gpu.mig_enabled) | give(pending, gpu.mig_pending) : kNotSupported;
  });
}

Status nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned* out) {
  return with(device, [&](const Gpu& gpu) {
    if (!device->mig) list_mig_devices(device);  // another process may have changed them
    return give(out, gpu.mig_capable ? gpu.mig_slices : 0);
  });
}

Status nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* out) {
  return with(device, [&](const Gpu&) {
    if (device->mig || index >= kMaxMigs) return kInvalidArgument;
    return device[1 + index].mig ? give(out, &device[1 + index]) : kNotFound;
  });
}

SIM_EXPORT Status nvmlDeviceIsMigDeviceHandle(Device device, unsigned* out) {
  return with(device, [&](const Gpu&) { return give(out, device->mig != nullptr); });
}

SIM_EXPORT Status nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device device, Device* out) {
  return with(device, [&](const Gpu&) {
    Device parent = device;
    while (parent->mig) --parent;
    return parent == device ? kInvalidArgument : give(out, parent);
  });
}

Status nvmlDeviceGetGpuInstanceId(Device device, unsigned* out) {
  return with(device, [&](const Gpu&) { return device->mig ? give(out, device->mig->gpu_instance) : kNotSupported; });
}

Status nvmlDeviceGetComputeInstanceId(Device device, unsigned* out) {
  return with(device,
              [&](const Gpu&) { return device->mig ? give(out, device->mig->compute_instance) : kNotSupported; });
}

Status nvmlDeviceGetAttributes_v2(Device device, Attributes* out) {
  return with(device, [&](const Gpu& gpu) {
    if (!device->mig) return kNotSupported;
    const auto& mig = *device->mig;
    const auto* instance = std::ranges::find_if(
        gpu.instances, [&](const GpuInstance& one) { return one.exists && one.id == mig.gpu_instance; });
    if (instance == std::ranges::end(gpu.instances)) return kNotFound;
    const auto& kind = kMigKinds[instance->kind];
    // Compute instances share the engines of their GPU instance.
    const unsigned gpu_slices = kind.slices;
    const unsigned has_media = kind.has_media || gpu_slices == gpu.mig_slices;
    const unsigned decoders = gpu_slices == 7 ? 5 : std::max((gpu_slices + 1) / 4 + (gpu_slices > 1), has_media);
    const auto has =
        mig.engines.multiprocessors
            ? mig.engines
            : Engines{multiprocessors_of(mig.slices, mig.is_wide), gpu_slices, decoders, 0, has_media, has_media};
    return give(out, Attributes{has.multiprocessors, has.copy, has.decoder, has.encoder, has.jpeg, has.ofa, gpu_slices,
                                mig.slices, mig.memory_bytes >> 20});
  });
}

/// In place of the private call by which NVIDIA's nvidia-smi names a GPU that has no handle.
SIM_EXPORT Status davit_sim_address_of(unsigned index, PciInfo* out) {
  return index < visible ? give_pci(out, *handles[index]->gpu) : kInvalidArgument;
}

// The older names, which language bindings try first.
SIM_EXPORT Status nvmlInit() { return nvmlInit_v2(); }
SIM_EXPORT Status nvmlInitWithFlags(unsigned) { return nvmlInit_v2(); }
SIM_EXPORT Status nvmlDeviceGetCount(unsigned* out) { return nvmlDeviceGetCount_v2(out); }
SIM_EXPORT Status nvmlDeviceGetHandleByIndex(unsigned index, Device* out) {
  return nvmlDeviceGetHandleByIndex_v2(index, out);
}
SIM_EXPORT Status nvmlSystemGetCudaDriverVersion_v2(int* out) { return nvmlSystemGetCudaDriverVersion(out); }
