#include "limit/driver_memory.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <span>

#include "limit/lock.h"

namespace davit::limit {
namespace {

constexpr int64_t kFreshFor = 250 * kMillisecond;

struct DriverMemory {
  nvml::Device device;
  uint64_t bytes;
  std::atomic<int64_t> settled_at;
  std::atomic<uint64_t> departed, landed;  ///< the sums of all InFlight that began, and that ended
};

Lock settle_lock;
DriverMemory by_account[kMaxGpus];

nvml::Device find_device(const Account& account) {
  nvml::Device device = nullptr;
  if (!dlopen("libnvidia-ml.so.1", RTLD_LAZY) || real::nvmlInit_v2() != kSuccess) return nullptr;
  for (const char* kind : {"GPU", "MIG"}) {
    char uuid[kUuidLength + 5];
    std::snprintf(uuid, sizeof uuid, "%s-%s", kind, account.uuid);
    if (real::nvmlDeviceGetHandleByUUID(uuid, &device) == kSuccess) return device;
  }
  return nullptr;
}

/// NVML gives pids as the caller's namespace sees them.
uint64_t own_use(nvml::Device device) {
  static nvml::Process processes[kMaxProcesses];
  unsigned count = std::size(processes);
  if (real::nvmlDeviceGetComputeRunningProcesses_v3(device, &count, processes) != kSuccess) return 0;
  uint64_t bytes = 0;
  const auto own = static_cast<unsigned>(getpid());
  for (const auto& process : std::span(processes, count)) {
    if (process.pid == own && process.bytes != UINT64_MAX) bytes += process.bytes;
  }
  return bytes;
}

}  // namespace

InFlight::InFlight(const Account& account, uint64_t bytes)
    : index_(account.index), bytes_(std::min(bytes, account.memory_cap)) {
  by_account[index_].departed += bytes_;
}

InFlight::~InFlight() { by_account[index_].landed += bytes_; }

void settle_driver_memory(const Account& account) {
  if (!account.memory_cap || account.used_here() == 0) return;
  auto& memory = by_account[account.index];
  // Outside the lock: dlopen waits for any library constructor, which may itself be allocating.
  auto* found = memory.settled_at == 0 ? find_device(account) : nullptr;
  const Lock::Held held(settle_lock);
  if (found) memory.device = found;
  // Other threads allocate and free meanwhile. A charge comes before its allocation and a refund after its free, so
  // the larger of the two counts covers what NVML saw.
  const uint64_t landed = memory.landed;
  const auto before = account.used_here();
  const auto real = memory.device ? own_use(memory.device) : 0;
  const auto counted = std::max(before, account.used_here()) - memory.bytes;
  // What was in flight meanwhile hides as much of the driver's own, which is no reason to charge less for it.
  const auto least = real - std::min(real, counted);
  const auto bytes = std::clamp(memory.bytes, least, least + (memory.departed - landed));
  account.adjust(static_cast<int64_t>(bytes - memory.bytes));
  memory.bytes = bytes;
  memory.settled_at = now();
}

void settle_driver_memory_for(const Account& account, uint64_t bytes) {
  if (!account.memory_cap) return;
  const auto room = account.memory_cap - std::min(account.memory_cap, account.used_at_most());
  if (bytes > room / 8 || now() - by_account[account.index].settled_at > kFreshFor) settle_driver_memory(account);
}

}  // namespace davit::limit
