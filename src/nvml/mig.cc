// Reading and changing how a GPU is divided.

#include <cstring>

#include "nvml/nvml.h"

namespace davit::nvml {
namespace {

constexpr unsigned kMaxInstances = 16;

/// Calls `visit` with each compute instance and its slices, until that fails.
template <typename Visit>
Status for_each_compute(Instance instance, const Visit& visit) {
  for (unsigned kind = 0; kind < kComputeProfileKinds; ++kind) {
    ComputeProfile profile{};
    Instance found[kMaxInstances];
    unsigned count = 0;
    if (nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, kind, 0, &profile) != kSuccess ||
        profile.max_count > kMaxInstances) {
      continue;
    }
    if (const auto status = nvmlGpuInstanceGetComputeInstances(instance, profile.id, found, &count)) return status;
    for (auto* compute : std::span(found, count)) {
      if (const Status status = visit(compute, profile.slices)) return status;
    }
  }
  return kSuccess;
}

Status print_profile(Device device, const InstanceProfile& profile) {
  Placement places[kMaxInstances] = {};
  Instance instances[kMaxInstances];
  unsigned place_count = kMaxInstances;
  unsigned instance_count = 0;
  nvmlDeviceGetGpuInstancePossiblePlacements_v2(device, profile.id, places, &place_count);
  std::printf(R"({"id":%u,"slices":%u,"max_count":%u,"jpeg_engines":%u,"ofa_engines":%u,"size":%u,"starts":[)",
              profile.id, profile.slices, profile.max_count, profile.jpeg_engines, profile.ofa_engines, places[0].size);
  for (unsigned i = 0; i < place_count && places[i].size; ++i) std::printf(i ? ",%u" : "%u", places[i].start);
  std::printf(R"(],"multiprocessors":%u,"copy_engines":%u,"decoders":%u,"encoders":%u,"memory_mib":%llu,"instances":[)",
              profile.multiprocessors, profile.copy_engines, profile.decoders, profile.encoders, profile.memory_mib);
  auto status = nvmlDeviceGetGpuInstances(device, profile.id, instances, &instance_count);
  if (status == kNotSupported) status = kSuccess;  // MIG is off
  for (unsigned i = 0; i < instance_count && status == kSuccess; ++i) {
    InstanceInfo info{};
    if ((status = nvmlGpuInstanceGetInfo(instances[i], &info))) break;
    std::printf(R"(%s{"id":%u,"start":%u,"computes":[)", i ? "," : "", info.id, info.placement.start);
    const char* separator = "";
    status = for_each_compute(instances[i], [&](Instance, unsigned slices) {
      std::printf("%s%u", separator, slices);
      separator = ",";
      return kSuccess;
    });
    std::printf("]}");
  }
  std::putchar(']');
  print_field("name", profile.name);
  std::putchar('}');
  return status;
}

Status destroy(Instance instance) {
  const auto status =
      for_each_compute(instance, [](Instance compute, unsigned) { return nvmlComputeInstanceDestroy(compute); });
  return status == kSuccess ? nvmlGpuInstanceDestroy(instance) : status;
}

/// `all` are the slices of every compute instance that the GPU instance is to have.
Status add_compute(Instance instance, unsigned slices, std::span<const unsigned> all) {
  ComputeProfile profile{};
  const auto has_kind = [&](unsigned kind) {
    return nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, kind, 0, &profile) == kSuccess &&
           profile.slices == slices;
  };
  // The wide kind leaves no multiprocessor unused, but takes room that other compute instances may need.
  bool is_found = std::ranges::max(all) == 1 && has_kind(kWideComputeKind) && profile.max_count >= all.size();
  for (unsigned kind = 0; kind < kWideComputeKind && !is_found; ++kind) is_found = has_kind(kind);
  Instance made = nullptr;
  return is_found ? nvmlGpuInstanceCreateComputeInstance(instance, profile.id, &made) : kNotSupported;
}

Status change_one(std::string_view action, Device device, std::span<const unsigned> numbers) {
  Instance instance = nullptr;
  Status status = kInvalidArgument;
  if (action == "compute-mode" && numbers.size() == 1) return nvmlDeviceSetComputeMode(device, numbers[0]);
  if (action == "mig-mode" && numbers.size() == 1) {
    Status activation = kSuccess;
    status = nvmlDeviceSetMigMode(device, numbers[0], &activation);
    return status == kSuccess ? activation : status;
  }
  if (action == "destroy" && numbers.size() == 1) {
    status = nvmlDeviceGetGpuInstanceById(device, numbers[0], &instance);
    return status == kSuccess ? destroy(instance) : status;
  }
  if (action != "create" || numbers.size() < 3) return status;
  const Placement place{numbers[1], numbers[2]};
  status = nvmlDeviceCreateGpuInstanceWithPlacement(device, numbers[0], &place, &instance);
  for (const unsigned slices : numbers.subspan(3)) {
    if (status == kSuccess) status = add_compute(instance, slices, numbers.subspan(3));
  }
  return status;
}

}  // namespace

int mig_state(Words gpus) {
  for (const char* name : gpus) {
    Device device = nullptr;
    unsigned enabled = 0;
    unsigned pending = 0;
    auto status = find_gpu(name, &device);
    if (status == kSuccess) status = nvmlDeviceGetMigMode(device, &enabled, &pending);
    if (status != kSuccess) return fail(name, meaning(status));
    std::printf(R"({"enabled":%u,"pending":%u,"profiles":[)", enabled, pending);
    for (unsigned kind = 0, count = 0; kind < kInstanceProfileKinds && status == kSuccess; ++kind) {
      InstanceProfile profile;
      const auto known = nvmlDeviceGetGpuInstanceProfileInfoV(device, kind, &profile);
      if (known == kNoPermission || known == kFunctionNotFound) status = known;
      if (known != kSuccess || profile.max_count > kMaxInstances) continue;
      if (count++) std::putchar(',');
      status = print_profile(device, profile);
    }
    std::putchar(']');
    if (status != kSuccess) print_field("error", meaning(status));
    end_line();
  }
  return 0;
}

// Each word is ACTION,GPU,NUMBER...
int change(Words words) {
  for (char* word : words) {
    const char* action = strsep(&word, ",");
    const char* name = strsep(&word, ",");
    unsigned numbers[kMaxInstances];
    unsigned count = 0;
    while (word && count < kMaxInstances) numbers[count++] = number_in(strsep(&word, ","));
    Device device = nullptr;
    auto status = name ? find_gpu(name, &device) : kInvalidArgument;
    if (status == kSuccess) status = change_one(action, device, {numbers, count});
    std::printf("{\"status\":%d", status);
    print_field("meaning", meaning(status));
    end_line();
    if (status != kSuccess) return 1;
  }
  return 0;
}

}  // namespace davit::nvml
