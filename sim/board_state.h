#pragma once

#include <cstdint>

namespace davit::sim {

/// A figure of a GPU at rest. The simulator makes it up unless a profile gives it.
struct Reading {
  enum Source : uint32_t { kModelled, kGiven, kAbsent } source;
  uint64_t value;
};

struct Readings {
  Reading celsius, memory_celsius, fan_percent, power_mw, power_limit_mw, performance_state;
  Reading sm_mhz, max_sm_mhz, memory_mhz, video_mhz;
  Reading gpu_percent, memory_percent, encoder_percent, decoder_percent;
  Reading power_throttled_us, thermal_throttled_us, sync_boost_throttled_us;
};

/// How a GPU takes bad memory out of use.
enum class MemoryRepair : uint32_t { kNone, kRows, kPages };

/// What a real card and its slot have beyond their model's name. Plain data, and part of each Gpu.
struct Board {
  uint64_t reserved_bytes;
  int64_t rounding_bytes;  ///< by which the parts of memory in a capture miss their total
  uint32_t pcie_lanes, pcie_max_lanes, pcie_generation, pci_class;
  uint32_t slot_lanes;      ///< of the port above it; 0 if sysfs does not tell
  uint32_t virtualization;  ///< NVML's mode, unless the GPU is a vGPU or has some
  uint32_t is_persistent, has_ecc, can_sleep, is_asleep;
  MemoryRepair memory_repair;
  uint32_t joins_fabric;
  unsigned char cluster[16];  ///< of an NVLink fabric across nodes; else zeros
  Readings readings;
};

/// The work that a profile has on a GPU or a MIG instance. NVML gives it as pid 1's, as that process never ends.
struct Occupant {
  enum Kind : uint32_t { kUnlisted, kComputes, kDraws } kind;
  uint64_t bytes;
};

}  // namespace davit::sim
