// libnvidia-ml on simulated silicon: who uses a GPU, and how it is shared.

#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "driver/nvml.h"
#include "driver/processes.h"

namespace {

uint32_t instance_of(Device device) { return device->mig ? device->mig->gpu_instance : kAnyInstance; }

enum class List { kComputing, kMpsClients, kDrawing };

/// As on hardware, processes outside the caller's pid namespace are left out.
Status list_processes(Device device, List list, unsigned* count, Process* out) {
  return with(device, kProcessQueries, [&](const Gpu& gpu) {
    if (!count) return kInvalidArgument;
    const unsigned room = *count;
    *count = 0;
    const auto add = [&](int pid, uint64_t bytes, uint32_t instance) {
      if (*count < room) out[*count] = {static_cast<unsigned>(pid), bytes, instance, device->mig ? 0 : kNoInstance};
      ++*count;
    };
    for_each_occupant(gpu, instance_of(device), [&](const Occupant& occupant, uint32_t instance) {
      if (list != List::kMpsClients &&
          occupant.kind == (list == List::kDrawing ? Occupant::kDraws : Occupant::kComputes))
        add(1, occupant.bytes, instance);
    });
    for_each_process(gpu, instance_of(device), [&](const Client& process, int pid) {
      if (pid != 0 && list == (process.through_mps ? List::kMpsClients : List::kComputing))
        add(pid, process.bytes, process.gpu_instance);
    });
    return *count > room ? kInsufficientSize : kSuccess;
  });
}

template <typename Change>
Status as_root(Device device, const Change& change) {
  return with(device, [&](const Gpu&) { return geteuid() == 0 ? change(*device->gpu) : kNoPermission; });
}

}  // namespace

Status nvmlDeviceGetMemoryInfo_v2(Device device, MemoryV2* out) {
  return with(device, kMemoryQueries, [&](const Gpu& gpu) {
    const auto total = device->mig ? device->mig->memory_bytes : gpu.memory_bytes;
    if (!out || total == 0) return out ? kNotSupported : kInvalidArgument;
    const auto reserved = device->mig ? 0 : gpu.board.reserved_bytes;
    const auto used = memory_in_use(gpu, instance_of(device));
    const auto free = static_cast<int64_t>(total - reserved - used) + (device->mig ? 0 : gpu.board.rounding_bytes);
    return give(out, MemoryV2{out->version, total, reserved, static_cast<uint64_t>(std::max<int64_t>(free, 0)), used});
  });
}

/// This form counts what the driver reserves as used.
Status nvmlDeviceGetMemoryInfo(Device device, Memory* out) {
  MemoryV2 memory;
  const auto status = nvmlDeviceGetMemoryInfo_v2(device, &memory);
  return status == kSuccess ? give(out, Memory{memory.total, memory.free, memory.total - memory.free}) : status;
}

Status nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* out) {
  return list_processes(device, List::kComputing, count, out);
}

Status nvmlDeviceGetMPSComputeRunningProcesses_v3(Device device, unsigned* count, Process* out) {
  return list_processes(device, List::kMpsClients, count, out);
}

Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned* count, Process* out) {
  return list_processes(device, List::kDrawing, count, out);
}

Status nvmlDeviceGetComputeMode(Device device, unsigned* out) {
  return with(device, [&](const Gpu& gpu) { return give(out, gpu.compute_mode); });
}

Status nvmlDeviceSetComputeMode(Device device, unsigned mode) {
  return as_root(device, [&](Gpu& gpu) {
    if (mode > kExclusiveProcess || mode == 1) return kInvalidArgument;
    return gpu.mig_enabled || gpu.licence != Licence::kNotVirtual ? kNotSupported : give(&gpu.compute_mode, mode);
  });
}

/// In place of the private call that NVIDIA's nvidia-smi makes.
SIM_EXPORT Status davit_sim_set_time_slice(Device device, unsigned length) {
  return as_root(device, [&](Gpu& gpu) { return length > 3 ? kInvalidArgument : give(&gpu.time_slice, length); });
}

Status nvmlDeviceGetVirtualizationMode(Device device, unsigned* out) {
  constexpr unsigned kVgpuHost = 3;
  return with(device, [&](const Gpu& gpu) {
    return give(out, gpu.licence != Licence::kNotVirtual    ? kVgpuGuest
                     : gpu.mediated_vgpus + gpu.sriov_vgpus ? kVgpuHost
                                                            : gpu.board.virtualization);
  });
}

Status nvmlDeviceGetGridLicensableFeatures_v4(Device device, Licences* out) {
  return with(device, [&](const Gpu& gpu) {
    Licences licences{};
    licences.count = licences.supported = gpu.licence != Licence::kNotVirtual;
    licences.features[0].enabled = licences.count;
    licences.features[0].state = gpu.licence == Licence::kHeld;
    return give(out, licences);
  });
}

Status nvmlVgpuTypeGetName(unsigned, char*, unsigned*) { return kNotSupported; }
