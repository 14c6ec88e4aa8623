#pragma once

// The processes that have a context on a GPU. Each holds a lock on one byte of the state file, by which the kernel
// tells whether it lives, and its pid as the asker's namespace sees it.

#include "driver/silicon.h"

namespace davit::sim {

/// Null if there are too many.
Client* join_gpu(const Gpu& gpu, const MigDevice* mig, bool through_mps);
void leave_gpu(Client& process);

/// 0 if the asker cannot see it, and -1 if it has ended.
int pid_of(const Client& process);

constexpr uint32_t kAnyInstance = 0xffffffff;

/// Calls `visit` with each living process on the GPU, or only on that instance of it.
template <typename Visit>
void for_each_process(const Gpu& gpu, uint32_t gpu_instance, const Visit& visit) {
  for (uint32_t slot = 0; slot < state().process_count; ++slot) {
    auto& process = state().processes[slot];
    const bool is_there = process.gpu == 1 + (&gpu - state().gpus) &&
                          (gpu_instance == kAnyInstance || process.gpu_instance == gpu_instance);
    if (const int pid = is_there ? pid_of(process) : -1; pid >= 0) visit(process, pid);
  }
}

/// Calls `visit` with each Occupant of the GPU, or only of that instance of it, and with the id of its instance.
template <typename Visit>
void for_each_occupant(const Gpu& gpu, uint32_t gpu_instance, const Visit& visit) {
  if (gpu_instance == kAnyInstance) visit(gpu.occupant, kAnyInstance);
  for (const auto& instance : gpu.instances) {
    if (instance.exists && (gpu_instance == kAnyInstance || instance.id == gpu_instance))
      visit(instance.occupant, instance.id);
  }
}

uint64_t memory_in_use(const Gpu& gpu, uint32_t gpu_instance);

/// Counts a kernel of that length for the process, its GPU and its instance.
void count_work(Client& process, int64_t nanoseconds);

/// Counts `bytes` if the device has room.
bool take_memory(Client& process, uint64_t bytes, uint64_t capacity);

}  // namespace davit::sim
