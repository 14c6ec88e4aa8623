// libcuda on simulated silicon: kernels and events. A context has one module and one stream.

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "driver/cuda.h"

using namespace davit::cuda;
using namespace davit::sim;
using davit::limit::now;

namespace {

constexpr int64_t kLongestQueue = 50'000'000;

void wait_until(int64_t moment) {
  for (int64_t left = 0; (left = moment - now()) > 0;) davit::limit::nap(left);
}

bool has_fault(const Context& context, Fault fault) {
  return *static_cast<const volatile Fault*>(&context.gpu->fault) == fault;
}

/// As in NVIDIA's driver, the compiler is a library of its own.
bool has_jit_compiler() {
  return state().platform != Platform::kLinux || dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_LAZY);
}

int64_t& busy_until(const Context& context) { return state().gpus[context.gpu - state().gpus].busy_until; }

/// Whether the context's last command was a timed kernel, so that an event follows straight on it.
bool just_launched = false;

void queue_timed_kernel(Context& context) {
  wait_until(context.done_at - kLongestQueue);
  int64_t start = busy_until(context);
  do {
    context.done_at = std::max(start, now()) + context.kernel_time;
  } while (!__atomic_compare_exchange_n(&busy_until(context), &start, context.done_at, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST));
  count_work(*context.process, context.kernel_time);
  just_launched = true;
}

int64_t& time_of(Handle event) { return *reinterpret_cast<int64_t*>(event); }

}  // namespace

SIM_EXPORT Result cuCtxSynchronize() {
  if (const auto result = forbid_in_capture()) return result;
  const auto* context = current_context();
  while (context && has_fault(*context, Fault::kStall)) usleep(20'000);
  if (context) wait_until(context->done_at);
  release_pools();
  return check_context();
}

SIM_EXPORT Result cuModuleLoadData(Handle* out, const void* image) {
  if (const auto result = check_context()) return result;
  auto& context = *current_context();
  if (!out || !image) return kInvalidValue;
  if (!has_jit_compiler()) return kJitCompilerNotFound;
  if (context.ptx || !(context.ptx = strdup(static_cast<const char*>(image)))) return kOutOfMemory;
  if (!context.kernel.parse(context.ptx) ||
      context.kernel.target() > context.gpu->compute_major * 10 + context.gpu->compute_minor) {
    std::free(context.ptx);
    context.ptx = nullptr;
    return kInvalidPtx;
  }
  if (!take_memory(context, context.kernel.variable_bytes())) {
    std::free(std::exchange(context.ptx, nullptr));
    return kOutOfMemory;
  }
  context.kernel_time = context.kernel.duration();
  *out = handle_of(context.ptx);
  return kSuccess;
}

SIM_EXPORT Result cuModuleUnload(Handle module) {
  auto* context = current_context();
  if (!context || !context->ptx || module != handle_of(context->ptx)) return kInvalidHandle;
  std::free(context->ptx);
  context->ptx = nullptr;
  context->kernel_time = 0;
  give_memory(*context, context->kernel.variable_bytes());
  return kSuccess;
}

SIM_EXPORT Result cuModuleGetFunction(Handle* out, Handle module, const char* name) {
  auto* context = current_context();
  if (!out || !name) return kInvalidValue;
  if (!context || !context->ptx || module != handle_of(context->ptx)) return kInvalidHandle;
  if (context->kernel.name() != name) return kNotFound;
  *out = handle_of(context->kernel);
  return kSuccess;
}

SIM_EXPORT Result cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                 unsigned block_y, unsigned block_z, unsigned, Handle, void** arguments, void**) {
  if (const auto result = check_context()) return result;
  auto& context = *current_context();
  if (!context.ptx || function != handle_of(context.kernel)) return kInvalidHandle;
  const bool is_flat = grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1;
  if (!is_flat || grid_x == 0 || block_x == 0 || block_x > 1024) return kInvalidValue;
  if (context.kernel_time > 0) return queue_timed_kernel(context), kSuccess;
  if (!arguments) return kInvalidValue;
  if (has_fault(context, Fault::kEcc)) context.broken = kUncorrectableEcc;
  static char* last_touched;
  last_touched = nullptr;
  const auto is_mapped = [](uint64_t address, size_t size) {
    return (last_touched = mapped(address, size)) != nullptr;
  };
  for (unsigned block = 0; block < grid_x; ++block) {
    for (unsigned thread = 0; thread < block_x && context.broken == kSuccess; ++thread) {
      if (!context.kernel.run({arguments, thread, block, block_x, grid_x, is_mapped})) context.broken = kIllegalAddress;
    }
  }
  if (last_touched && has_fault(context, Fault::kMiscompute)) *last_touched ^= 1;
  if (has_fault(context, Fault::kBadMemory)) spoil_memory_of(context);
  return kSuccess;
}

SIM_EXPORT Result cuLaunchCooperativeKernel(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                            unsigned by, unsigned bz, unsigned shared, Handle stream,
                                            void** arguments) {
  return cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, arguments, nullptr);
}

SIM_EXPORT Result cuLaunchKernelEx(const LaunchConfig* config, Handle function, void** arguments, void** extra) {
  const auto& [grid, block, shared, stream, unused] = *config;
  return cuLaunchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shared, stream, arguments,
                        extra);
}

SIM_EXPORT Result cuCtxSynchronize_v2(Handle) { return cuCtxSynchronize(); }
SIM_EXPORT Result cuStreamSynchronize(Handle) { return cuCtxSynchronize(); }
SIM_EXPORT Result cuStreamSynchronize_ptsz(Handle) { return cuCtxSynchronize(); }
SIM_EXPORT Result cuStreamGetCtx(Handle, Handle* out) {
  return current_context() ? cuCtxGetCurrent(out) : kInvalidContext;
}

SIM_EXPORT Result cuEventCreate(Handle* out, unsigned) {
  return (*out = static_cast<Handle>(std::calloc(1, sizeof(int64_t)))) ? check_context() : kOutOfMemory;
}

SIM_EXPORT Result cuEventRecord(Handle event, Handle) {
  if (const auto result = check_context()) return result;
  if (!event) return kInvalidHandle;
  auto& context = *current_context();
  const bool times_copy = context.copy_time > 0 && context.last_event > 0 && !just_launched;
  time_of(event) = times_copy ? context.last_event + context.copy_time
                              : std::max(now(), just_launched ? context.done_at : busy_until(context));
  context.last_event = time_of(event);
  context.copy_time = 0;
  just_launched = false;
  return kSuccess;
}

SIM_EXPORT Result cuEventQuery(Handle event) {
  if (const auto result = forbid_in_capture()) return result;
  return time_of(event) > now() ? kNotReady : check_context();
}
SIM_EXPORT Result cuEventSynchronize(Handle event) { return wait_until(time_of(event)), check_context(); }

SIM_EXPORT Result cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  *milliseconds = static_cast<float>(time_of(end) - time_of(start)) / 1e6F;
  return cuEventQuery(end);
}

// With one stream, a thread's own is the same. They are functions of their own, as the driver's are.
SIM_EXPORT Result cuLaunchKernel_ptsz(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                                      unsigned bz, unsigned shared, Handle stream, void** arguments, void** extra) {
  return cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra);
}
SIM_EXPORT Result cuLaunchCooperativeKernel_ptsz(Handle function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                                                 unsigned by, unsigned bz, unsigned shared, Handle stream,
                                                 void** arguments) {
  return cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, arguments, nullptr);
}
SIM_EXPORT Result cuLaunchKernelEx_ptsz(const LaunchConfig* config, Handle function, void** arguments, void** extra) {
  return cuLaunchKernelEx(config, function, arguments, extra);
}
