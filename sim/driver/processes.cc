#include "driver/processes.h"

#include <fcntl.h>

#include <iterator>

namespace davit::sim {
namespace {

/// F_OFD_GETLK, which unlike F_GETLK also sees the caller's own locks.
constexpr int kTestAnyLock = 36;

bool is_own[std::size(State{}.processes)];

bool lock_slot(size_t slot, int command, short type, int* holder = nullptr) {
  struct flock range {};
  range.l_type = type;
  range.l_start = static_cast<off_t>(slot);
  range.l_len = 1;
  if (fcntl(state_file(), command, &range) != 0) return false;
  if (holder) *holder = range.l_type == F_UNLCK ? -1 : range.l_pid;
  return true;
}

}  // namespace

Client* join_gpu(const Gpu& gpu, const MigDevice* mig, bool through_mps) {
  auto& live = state();
  for (uint32_t slot = 0; slot < std::size(live.processes); ++slot) {
    // Without the live state, or with one that is read-only, the process has its own copy.
    const bool is_shared = state_file() >= 0 && (fcntl(state_file(), F_GETFL) & O_ACCMODE) == O_RDWR;
    if (is_own[slot] || (is_shared && !lock_slot(slot, F_SETLK, F_WRLCK))) continue;
    is_own[slot] = true;
    live.processes[slot] = {static_cast<uint32_t>(1 + (&gpu - live.gpus)), mig ? mig->gpu_instance : kAnyInstance,
                            through_mps, 0};
    for (auto count = live.process_count; count <= slot;) {
      __atomic_compare_exchange_n(&live.process_count, &count, slot + 1, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
    return &live.processes[slot];
  }
  return nullptr;
}

void leave_gpu(Client& process) {
  const auto slot = &process - state().processes;
  process = {};
  is_own[slot] = false;
  lock_slot(slot, F_SETLK, F_UNLCK);
}

int pid_of(const Client& process) {
  int pid = -1;
  const auto slot = &process - state().processes;
  lock_slot(slot, kTestAnyLock, F_WRLCK, &pid);
  return pid < 0 && is_own[slot] ? 0 : pid;
}

uint64_t memory_in_use(const Gpu& gpu, uint32_t gpu_instance) {
  uint64_t bytes = gpu_instance == kAnyInstance ? gpu.signals.symptoms.leaked_bytes : 0;
  for_each_occupant(gpu, gpu_instance, [&](const Occupant& occupant, uint32_t) { bytes += occupant.bytes; });
  for_each_process(gpu, gpu_instance, [&](const Client& process, int) { bytes += process.bytes; });
  return bytes;
}

void count_work(Client& process, int64_t nanoseconds) {
  auto& usage = state().gpus[process.gpu - 1].usage;
  __atomic_add_fetch(&process.usage.worked, nanoseconds, __ATOMIC_RELAXED);
  __atomic_add_fetch(&usage.worked, nanoseconds, __ATOMIC_RELAXED);
  if (process.gpu_instance < std::size(usage.instance_worked))
    __atomic_add_fetch(&usage.instance_worked[process.gpu_instance], nanoseconds, __ATOMIC_RELAXED);
}

bool take_memory(Client& process, uint64_t bytes, uint64_t capacity) {
  if (bytes > capacity) return false;
  __atomic_add_fetch(&process.bytes, bytes, __ATOMIC_SEQ_CST);
  uint64_t at_most = 0;
  for (uint32_t slot = 0; slot < state().process_count; ++slot) {
    if (state().processes[slot].gpu == process.gpu) at_most += state().processes[slot].bytes;
  }
  // Asking who lives takes a system call for each.
  if (at_most <= capacity || memory_in_use(state().gpus[process.gpu - 1], process.gpu_instance) <= capacity)
    return true;
  __atomic_sub_fetch(&process.bytes, bytes, __ATOMIC_SEQ_CST);
  return false;
}

}  // namespace davit::sim
