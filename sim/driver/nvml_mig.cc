// libnvidia-ml on simulated silicon: making and removing MIG instances, with the driver's refusals.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <span>

#include "driver/nvml.h"
#include "driver/processes.h"
#include "mig.h"

struct davit::nvml::OpaqueInstance {
  Device device;
  GpuInstance* instance;
  unsigned compute_instance;
};

namespace {

/// Of each kind of compute instance but the wide one, whose id is its place here.
constexpr unsigned kComputeSlices[] = {1, 2, 3, 4, 7};

/// From Hopper on, a GPU instance with two slices of memory or more also has the wide kind.
bool has_wide_kind(const Gpu& gpu, const GpuInstance& instance) {
  return gpu.compute_major >= 9 && gpu.mig_slices == 7 && kMigKinds[instance.kind].size >= 2;
}

unsigned compute_kind_of(const MigDevice& mig) {
  return mig.is_wide ? kWideComputeKind : std::ranges::find(kComputeSlices, mig.slices) - kComputeSlices;
}

Instance handle_for(const OpaqueInstance& value) {
  static OpaqueInstance handles[1024];
  static unsigned next = 0;
  return &(handles[next++ % std::size(handles)] = value);
}

unsigned kind_with(const Gpu& gpu, unsigned MigKind::*key, unsigned value) {
  return find_mig_kind(gpu, [&](unsigned kind) { return kMigKinds[kind].*key == value; });
}

bool has_processes(const Gpu& gpu, uint32_t gpu_instance) {
  bool any = false;
  for_each_occupant(gpu, gpu_instance, [&](const Occupant& one, uint32_t) { any |= one.kind != Occupant::kUnlisted; });
  for_each_process(gpu, gpu_instance, [&](const auto&, int) { any = true; });
  return any;
}

bool is_in_use(const Gpu& gpu) { return has_processes(gpu, kAnyInstance) || is_held_by_another(gpu); }

/// Makes or removes an instance's folder in procfs; `compute_instance` is -1 for the GPU instance's own.
void show_in_procfs(const Gpu& gpu, unsigned gpu_instance, int compute_instance, bool exists) {
  char path[1024];
  int length = std::snprintf(path, 600, "%s/proc/driver/nvidia/capabilities/gpu%u", root(), gpu.minor);
  const auto descend = [&](const char* format, unsigned number) {
    if (exists) mkdir(path, 0755);
    length += std::snprintf(path + length, 64, format, number);
  };
  descend("/mig", 0);
  descend("/gi%u", gpu_instance);
  if (compute_instance >= 0) descend("/ci%u", compute_instance);
  const int folder_length = length;
  descend("/access", 0);
  if (std::FILE* file = exists ? std::fopen(path, "we") : nullptr) {
    std::fprintf(file, "DeviceFileMinor: %u\nDeviceFileMode: 292\nDeviceFileModify: 1\n",
                 capability_minor(gpu.minor, gpu_instance) + 1 + compute_instance);
    std::fclose(file);
  }
  if (exists) return;
  unlink(path);
  path[folder_length] = '\0';
  rmdir(path);
}

template <typename Query>
Status with_mig(Device device, const Query& query) {
  return with(device, [&](const Gpu& gpu) {
    return !gpu.mig_enabled ? kNotSupported : geteuid() != 0 ? kNoPermission : query(*device->gpu);
  });
}

template <typename Query>
Status with_instance(Instance handle, const Query& query) {
  if (!handle || !handle->instance->exists) return kInvalidArgument;
  return with_mig(handle->device, [&](Gpu& gpu) { return query(gpu, *handle->instance); });
}

std::span<MigDevice> migs_of(Gpu& gpu) { return {gpu.migs, gpu.mig_count}; }

}  // namespace

Status nvmlDeviceSetMigMode(Device device, unsigned mode, Status* activation) {
  return with(device, [&](const Gpu&) {
    auto& gpu = *device->gpu;
    if (!gpu.mig_capable) return kNotSupported;
    if (geteuid() != 0) return kNoPermission;
    if (mode > 1 || !activation) return kInvalidArgument;
    if (mode == 0 && std::ranges::any_of(gpu.instances, &GpuInstance::exists)) return kInUse;
    gpu.mig_pending = mode;
    *activation = mode == gpu.mig_enabled           ? kSuccess
                  : is_in_use(gpu)                  ? kInUse
                  : gpu.fault == Fault::kNeedsReset ? kResetRequired
                                                    : kSuccess;
    if (*activation == kSuccess) gpu.mig_enabled = mode;
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstanceProfileInfoV(Device device, unsigned number, InstanceProfile* out) {
  return with(device, [&](const Gpu& gpu) {
    const auto kind = kind_with(gpu, &MigKind::number, number);
    if (!out || out->version != InstanceProfile().version) return kInvalidArgument;
    if (!gpu.mig_enabled || kind == kNoMigKind) return kNotSupported;
    const auto& [its_number, id, slices, size, max_count, starts, has_media, gpu_slices] = kMigKinds[kind];
    out->id = id;
    out->slices = out->copy_engines = slices;
    out->max_count = max_count;
    out->multiprocessors = 14 * slices;
    out->jpeg_engines = out->ofa_engines = has_media || slices == gpu_slices;
    out->memory_mib = gigabytes_of(gpu, kind) * 1008;
    char name[16];
    name_mig_kind(gpu, kind, name);
    return give_text(out->name, sizeof out->name, "MIG %s", name);
  });
}

Status nvmlDeviceGetGpuInstancePossiblePlacements_v2(Device device, unsigned id, Placement* out, unsigned* count) {
  return with_mig(device, [&](Gpu& gpu) {
    const auto kind = kind_with(gpu, &MigKind::id, id);
    if (kind == kNoMigKind || !count) return kInvalidArgument;
    *count = 0;
    for (unsigned start = 0; start < 8; ++start) {
      if (slices_of(kind, start) && out) out[*count] = {start, kMigKinds[kind].size};
      *count += slices_of(kind, start) != 0;
    }
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstances(Device device, unsigned id, Instance* out, unsigned* count) {
  return with_mig(device, [&](Gpu& gpu) {
    *count = 0;
    for (auto& instance : gpu.instances) {
      if (instance.exists && kMigKinds[instance.kind].id == id) out[(*count)++] = handle_for({device, &instance, 0});
    }
    return kSuccess;
  });
}

Status nvmlDeviceGetGpuInstanceById(Device device, unsigned id, Instance* out) {
  return with_mig(device, [&](Gpu& gpu) {
    auto* found =
        std::ranges::find_if(gpu.instances, [&](auto& instance) { return instance.exists && instance.id == id; });
    return found == std::end(gpu.instances) ? kNotFound : give(out, handle_for({device, found, 0}));
  });
}

Status nvmlDeviceCreateGpuInstanceWithPlacement(Device device, unsigned id, const Placement* place, Instance* out) {
  return with_mig(device, [&](Gpu& gpu) {
    const auto kind = kind_with(gpu, &MigKind::id, id);
    if (kind == kNoMigKind || !place || place->size != kMigKinds[kind].size || !slices_of(kind, place->start))
      return kInvalidArgument;
    unsigned taken = 0, ids = 1, alike = 0, count = 0, slices = kMigKinds[kind].slices;
    for (const auto& other : gpu.instances) {
      if (!other.exists) continue;
      taken |= slices_of(other.kind, other.start);
      ids |= 1U << other.id;
      alike += other.kind == kind;
      slices += kMigKinds[other.kind].slices;
      ++count;
    }
    if ((taken & slices_of(kind, place->start)) || alike == kMigKinds[kind].max_count || slices > gpu.mig_slices ||
        (gpu.fault == Fault::kNoThirdInstance && count == 2)) {
      return kInsufficientResources;
    }
    auto* made = std::ranges::find(gpu.instances, 0U, &GpuInstance::exists);
    *made = {1, static_cast<uint32_t>(__builtin_ctz(~ids)), kind, place->start, 1};
    show_in_procfs(gpu, made->id, -1, true);
    return give(out, handle_for({device, made, 0}));
  });
}

Status nvmlGpuInstanceGetInfo(Instance handle, InstanceInfo* out) {
  return with_instance(handle, [&](Gpu&, const GpuInstance& instance) {
    const auto& kind = kMigKinds[instance.kind];
    return give(out, InstanceInfo{handle->device, instance.id, kind.id, {instance.start, kind.size}});
  });
}

Status nvmlGpuInstanceDestroy(Instance handle) {
  return with_instance(handle, [&](Gpu& gpu, GpuInstance& instance) {
    if (std::ranges::count(migs_of(gpu), instance.id, &MigDevice::gpu_instance) > 0 || has_another_subscriber(gpu))
      return kInUse;
    show_in_procfs(gpu, instance.id, -1, false);
    return give(&instance, GpuInstance{});
  });
}

Status nvmlGpuInstanceGetComputeInstanceProfileInfo(Instance handle, unsigned id, unsigned, ComputeProfile* out) {
  return with_instance(handle, [&](Gpu& gpu, const GpuInstance& instance) {
    const auto whole = kMigKinds[instance.kind].slices;
    if (id == kWideComputeKind && has_wide_kind(gpu, instance))
      return give(out, ComputeProfile{id, 1, (whole + 1) / 2, multiprocessors_of(1, true), {}});
    if (id >= std::size(kComputeSlices) || kComputeSlices[id] > whole) return kNotSupported;
    return give(out, ComputeProfile{id, kComputeSlices[id], whole / kComputeSlices[id], 14 * kComputeSlices[id], {}});
  });
}

Status nvmlGpuInstanceGetComputeInstances(Instance handle, unsigned id, Instance* out, unsigned* count) {
  return with_instance(handle, [&](Gpu& gpu, GpuInstance& instance) {
    *count = 0;
    for (const auto& mig : migs_of(gpu)) {
      if (mig.gpu_instance != instance.id || compute_kind_of(mig) != id) continue;
      out[(*count)++] = handle_for({handle->device, &instance, mig.compute_instance});
    }
    return kSuccess;
  });
}

Status nvmlGpuInstanceCreateComputeInstance(Instance handle, unsigned id, Instance* out) {
  return with_instance(handle, [&](Gpu& gpu, GpuInstance& instance) {
    const bool is_wide = id == kWideComputeKind && has_wide_kind(gpu, instance);
    if (id >= std::size(kComputeSlices) && !is_wide) return kInvalidArgument;
    unsigned room = is_wide ? 2 : kComputeSlices[id], ids = 0;
    bool has_wide = is_wide;
    for (const auto& mig : migs_of(gpu)) {
      if (mig.gpu_instance != instance.id) continue;
      room += mig.slices + mig.is_wide;
      has_wide |= mig.is_wide;
      ids |= 1U << mig.compute_instance;
    }
    // An odd number of slices has multiprocessors to spare, which only a wide instance can use.
    const auto whole = kMigKinds[instance.kind].slices;
    if (room > whole + (has_wide && whole % 2)) return kInsufficientResources;
    auto& mig = add_mig_device(gpu, instance, is_wide ? 1 : kComputeSlices[id], __builtin_ctz(~ids));
    mig.is_wide = is_wide;
    show_in_procfs(gpu, instance.id, static_cast<int>(mig.compute_instance), true);
    list_mig_devices(handle->device);
    return give(out, handle_for({handle->device, &instance, mig.compute_instance}));
  });
}

Status nvmlComputeInstanceDestroy(Instance handle) {
  return with_instance(handle, [&](Gpu& gpu, const GpuInstance& instance) {
    const auto migs = migs_of(gpu);
    const auto mig = std::ranges::find_if(migs, [&](auto& one) {
      return one.gpu_instance == instance.id && one.compute_instance == handle->compute_instance;
    });
    if (mig == migs.end()) return kInvalidArgument;
    if (has_processes(gpu, instance.id)) return kInUse;
    show_in_procfs(gpu, instance.id, static_cast<int>(mig->compute_instance), false);
    remove_mig_device(gpu, mig - migs.begin());
    list_mig_devices(handle->device);
    return kSuccess;
  });
}

/// In place of the private call that NVIDIA's nvidia-smi makes.
SIM_EXPORT Status davit_sim_reset(Device device) {
  return with(device, [&](Gpu& gpu) {
    if (geteuid() != 0) return kNoPermission;
    if (device->mig || gpu.licence != Licence::kNotVirtual || state().platform != Platform::kLinux)
      return kNotSupported;
    if (gpu.fault == Fault::kPrimary) return kUnknown;
    if (is_in_use(gpu)) return kInUse;
    for (auto& instance : gpu.instances) {
      if (!instance.exists || !instance.is_lost_on_unload) continue;
      for (unsigned m = gpu.mig_count; m-- > 0;) {
        if (gpu.migs[m].gpu_instance == instance.id)
          nvmlComputeInstanceDestroy(handle_for({device, &instance, gpu.migs[m].compute_instance}));
      }
      nvmlGpuInstanceDestroy(handle_for({device, &instance, 0}));
    }
    gpu.recover(Survives::kReset);
    gpu.mig_enabled = gpu.mig_pending;
    gpu.compute_mode = gpu.time_slice = 0;
    ++gpu.signals.resets;
    return kSuccess;
  });
}

/// Before Ampere, and on Ampere's NVSwitch without the fabric manager, linked GPUs can only be reset together. A null
/// `other` stands for any.
SIM_EXPORT bool davit_sim_resets_with(Device one, Device other) {
  const auto& gpu = *one->gpu;
  const bool is_switched = gpu.nvlink_count > 0 && gpu.nvlink_peer < 0;
  const bool is_linked =
      gpu.nvlink_count > 0 &&
      (!other || (is_switched ? other->gpu->nvlink_count > 0 : other->gpu == &state().gpus[gpu.nvlink_peer]));
  return is_linked &&
         (gpu.compute_major < 8 || (gpu.compute_major == 8 && is_switched && state().fabric_manager_stopped));
}

// davit needs neither of these, but NVIDIA's programs do.

SIM_EXPORT Status nvmlGpuInstanceGetComputeInstanceById(Instance handle, unsigned id, Instance* out) {
  return with_instance(handle, [&](Gpu& gpu, GpuInstance& instance) {
    const auto is_it = [&](auto& mig) { return mig.gpu_instance == instance.id && mig.compute_instance == id; };
    return std::ranges::any_of(migs_of(gpu), is_it) ? give(out, handle_for({handle->device, &instance, id}))
                                                    : kNotFound;
  });
}

struct ComputeInstanceInfo {
  Device device;
  Instance gpu_instance;
  unsigned id, profile;
  Placement placement;
};

SIM_EXPORT Status nvmlComputeInstanceGetInfo(Instance handle, ComputeInstanceInfo* out) {
  return with_instance(handle, [&](Gpu& gpu, const GpuInstance& instance) {
    for (const auto& mig : migs_of(gpu)) {
      if (mig.gpu_instance != instance.id || mig.compute_instance != handle->compute_instance) continue;
      return give(out, ComputeInstanceInfo{
                           handle->device, handle, mig.compute_instance, compute_kind_of(mig), {0, mig.slices}});
    }
    return kNotFound;
  });
}
