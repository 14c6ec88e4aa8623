#pragma once

// The simulated silicon. Every process that loads a simulated library maps the same file, so the struct is plain data.

#include <cstdint>

#include "board_state.h"
#include "signals_state.h"
#include "usage_state.h"

namespace davit::sim {

/// From kFull on, a GPU still describes itself, and fails only when it is given work.
enum class Fault : uint32_t {
  kNone,
  kLost,
  kHang,
  kCrash,
  kFull,
  kBusy,
  kEcc,
  kStall,
  kMiscompute,
  kNeedsReset,
  kNoThirdInstance,
  kBadMemory,
  kPrimary
};
enum class Licence : uint32_t { kNotVirtual, kMissing, kHeld };
enum class Binding : uint32_t { kNvidia, kNone, kNouveau, kVfio };
enum class Modules : uint32_t { kAll, kAllButUvm, kNone };
enum class Platform : uint32_t { kLinux, kWsl, kTegra };

struct GpuInstance {
  uint32_t exists, id, kind, start;  ///< `kind` is a row of kMigKinds
  uint32_t is_lost_on_unload;        ///< unlike one of the profile's, which stands for a boot script's
  Occupant occupant = {};
};

/// The engines of a MIG device. With no multiprocessors they are those of an A100's.
struct Engines {
  uint32_t multiprocessors, copy, decoder, encoder, jpeg, ofa;
};

/// A compute instance.
struct MigDevice {
  char uuid[48];
  char profile[16];
  uint32_t gpu_instance, compute_instance, slices;
  uint64_t memory_bytes;
  uint32_t is_wide = 0;  ///< one slice with the room of two
  Engines engines = {};
};

struct Gpu {
  char uuid[48];
  char name[64];
  char pci_path[128];  ///< below /sys/devices
  char bus_id[16];
  int32_t numa_node;
  uint32_t minor, device_id, brand, compute_major, compute_minor;
  uint64_t memory_bytes;  ///< 0 for a GPU that shares the host's memory and so cannot say
  uint32_t nvlink_count;
  int32_t nvlink_peer;  ///< the GPU at the far end, or -1 for NVSwitch
  uint32_t clique;      ///< of an NVLink fabric across nodes; 0 for none
  uint32_t mig_slices;  ///< 7, or 4
  uint32_t mig_capable, mig_enabled, mig_pending, mig_count;
  GpuInstance instances[7];
  MigDevice migs[7];
  Fault fault;
  Binding binding;
  uint32_t compute_mode, time_slice;
  int64_t busy_until;  ///< kernels run one after another; on the monotonic clock, in nanoseconds
  Licence licence;
  uint32_t mediated_vgpus, sriov_vgpus;
  Board board;
  Occupant occupant;
  Signals signals;
  Usage usage;

  /// What a reset or a reboot does to its faults.
  void recover(Survives by) {
    if (signals.survives >= by) return;
    fault = Fault::kNone;
    signals.symptoms = {};
    signals.survives = Survives::kNothing;
    signals.remap &= ~kRemapPending;
    signals.wear &= ~(kChannelRepair | kTpcRepair);
  }

  /// Ends the work that a profile put on it.
  void vacate() {
    occupant = {};
    for (auto& instance : instances) instance.occupant = {};
  }

  uint32_t pcie_width() const { return signals.symptoms.pcie_width ? signals.symptoms.pcie_width : board.pcie_lanes; }
};

struct Client {
  uint32_t gpu;  ///< 1 + its index
  uint32_t gpu_instance;
  uint32_t through_mps;
  uint64_t bytes;
  ClientUsage usage = {};
};

/// Of a whole GPU's memory, for the driver itself, unless a profile gives another size.
constexpr uint64_t kReservedBytes = uint64_t{400} << 20;

constexpr unsigned kMaxGpus = 80;

struct State {
  char magic[16];
  char root[512];  ///< of the simulated host's files
  char profile[512];
  char layout[16];
  char driver_version[16];
  uint32_t cuda_version;  ///< 12020 for 12.2
  uint32_t is_compat;     ///< in a library's own copy: it is from a forward-compatibility package
  Platform platform;
  uint32_t module_loads;
  Modules loaded;
  uint32_t fabric_manager_stopped;
  uint32_t init_delay_ms;
  uint32_t init_count;  ///< how often NVML has been initialised
  uint32_t news;        ///< a futex, which changes with each event
  uint32_t gpu_count;
  Gpu gpus[kMaxGpus];
  uint32_t process_count;
  Client processes[512];
};

#define DAVIT_SIM_MAGIC "davit-sim 5"

/// A process that has NVML open holds a shared lock on one byte of the state file for each GPU, from here on.
constexpr int kFirstHoldByte = 4096;
/// Likewise one that samples the counters of a GPU's MIG instances.
constexpr int kFirstSubscriptionByte = kFirstHoldByte + kMaxGpus;

/// The file takes the path of the persistence daemon's socket, as every GPU stack passes that into containers,
/// writable. A library that cannot reach it uses the copy that it was installed with.
constexpr const char* kStatePath = "/run/nvidia-persistenced/socket";

constexpr const char* kWslStore = "/usr/lib/wsl/drivers/nv_dispi.inf_amd64_5d3c0f1b2a7e9c44";

/// The driver's rule for the minor of a GPU instance's capability node; its first compute instance has the next.
constexpr unsigned capability_minor(unsigned gpu_minor, unsigned gpu_instance) {
  return 3 + 135 * gpu_minor + 9 * gpu_instance;
}

}  // namespace davit::sim
