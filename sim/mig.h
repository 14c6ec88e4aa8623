#pragma once

// How a GPU of seven slices, such as an A100, or of four, such as an A30, can be divided, after NVIDIA's MIG guide.

#include <cstdio>
#include <cstring>

#include "state.h"

namespace davit::sim {

struct MigKind {
  unsigned number;  ///< by which it is asked for
  unsigned id, slices, size, max_count;
  unsigned starts;  ///< a bit for each memory slice at which it may begin
  bool has_media;
  unsigned gpu_slices = 7;  ///< of the GPUs that have this kind
};
constexpr MigKind kMigKinds[] = {
    {0, 19, 1, 1, 7, 0x7f, false},   {7, 20, 1, 1, 1, 0x7f, true},     {9, 15, 1, 2, 4, 0x55, false},
    {1, 14, 2, 2, 3, 0x15, false},   {2, 9, 3, 4, 2, 0x11, false},     {3, 5, 4, 4, 1, 0x01, false},
    {4, 0, 7, 8, 1, 0x01, false},    {0, 14, 1, 1, 4, 0x0f, false, 4}, {7, 21, 1, 1, 1, 0x0f, true, 4},
    {1, 5, 2, 2, 2, 0x05, false, 4}, {8, 6, 2, 2, 1, 0x05, true, 4},   {3, 0, 4, 4, 1, 0x01, false, 4}};
constexpr unsigned kNoMigKind = sizeof kMigKinds / sizeof(MigKind);

/// The first of the GPU's kinds that passes `test`, or kNoMigKind.
template <typename Test>
unsigned find_mig_kind(const Gpu& gpu, const Test& test) {
  unsigned kind = 0;
  while (kind < kNoMigKind && (kMigKinds[kind].gpu_slices != gpu.mig_slices || !test(kind))) ++kind;
  return kind;
}

constexpr unsigned memory_slices(const Gpu& gpu) { return gpu.mig_slices == 4 ? 4 : 8; }

/// A bit for each memory slice that it would take; 0 if it cannot begin there.
constexpr unsigned slices_of(unsigned kind, unsigned start) {
  return start < 8 && (kMigKinds[kind].starts >> start & 1) ? ((1U << kMigKinds[kind].size) - 1) << start : 0;
}

/// Of a compute instance. A wide one has the figure of an H100's.
constexpr unsigned multiprocessors_of(unsigned slices, bool is_wide) { return is_wide ? 26 : 14 * slices; }

inline uint64_t gigabytes_of(const Gpu& gpu, unsigned kind) {
  return (((gpu.memory_bytes + (1 << 30) - 1) >> 30) * kMigKinds[kind].size + memory_slices(gpu) / 2) /
         memory_slices(gpu);
}

inline void name_mig_kind(const Gpu& gpu, unsigned kind, char (&name)[16]) {
  std::snprintf(name, sizeof name, "%ug.%ugb%s", kMigKinds[kind].slices % 10,
                static_cast<unsigned>(gigabytes_of(gpu, kind) % 1000), kMigKinds[kind].has_media ? "+me" : "");
}

/// As on hardware, the same place on the same GPU always has the same UUID.
inline MigDevice& add_mig_device(Gpu& gpu, const GpuInstance& instance, unsigned slices, unsigned compute_instance) {
  auto& mig = gpu.migs[gpu.mig_count] = {{}, {}, instance.id, compute_instance, slices, 0};
  mig.memory_bytes = (gigabytes_of(gpu, instance.kind) << 30) - (gigabytes_of(gpu, instance.kind) << 24);
  char name[16];
  name_mig_kind(gpu, instance.kind, name);
  const char part[] = {static_cast<char>('0' + slices), 'c', '.', '\0'};
  std::snprintf(mig.profile, sizeof mig.profile, "%s%.12s", slices < kMigKinds[instance.kind].slices ? part : "", name);
  std::snprintf(mig.uuid, sizeof mig.uuid, "MIG-%02x%02x%02x%02x%.28s", instance.kind & 0xff, instance.start & 0xff,
                slices & 0xff, compute_instance & 0xff, gpu.uuid + 12);
  ++gpu.mig_count;
  return mig;
}

inline void remove_mig_device(Gpu& gpu, unsigned index) {
  std::memmove(&gpu.migs[index], &gpu.migs[index + 1], (--gpu.mig_count - index) * sizeof(MigDevice));
}

}  // namespace davit::sim
