// libcuda on simulated silicon: contexts.

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "driver/cuda.h"

using namespace davit::cuda;
using namespace davit::sim;

namespace {

Context contexts[32];
Context* current;
/// A green context is a handle of its own for a primary one.
Context* greens[8];
Context** current_green;

Context* existing(Handle handle) {
  auto* found = std::ranges::find(contexts, handle, [](Context& context) { return handle_of(context); });
  return found != std::end(contexts) && found->gpu ? found : nullptr;
}

Context* primary_of(int ordinal) {
  auto* found =
      std::ranges::find_if(contexts, [&](auto& one) { return one.gpu && one.retains && one.ordinal == ordinal; });
  return found == std::end(contexts) ? nullptr : found;
}

/// In exclusive mode a GPU has one process, for which the MPS server counts with all its clients.
bool is_taken(const Gpu& gpu) {
  bool taken = gpu.fault == Fault::kBusy;
  for_each_process(gpu, kAnyInstance, [&](const Client& other, int) {
    const bool is_own = std::ranges::find(contexts, &other, &Context::process) != std::end(contexts);
    taken |= gpu.compute_mode == davit::nvml::kExclusiveProcess && !is_own &&
             !(other.through_mps && mps_client().connection >= 0);
  });
  return taken;
}

Result create(Context*& out, int ordinal) {
  size_t total = 0;
  if (const auto result = cuDeviceTotalMem_v2(&total, ordinal)) return result;
  const auto* gpu = gpu_of(ordinal);
  if (is_taken(*gpu)) return kDeviceUnavailable;
  auto* context = std::ranges::find(contexts, nullptr, &Context::gpu);
  auto* process = context == std::end(contexts) || gpu->fault == Fault::kFull
                      ? nullptr
                      : join_gpu(*gpu, mig_of(ordinal), mps_client().connection >= 0);
  if (!process) return kOutOfMemory;
  int multiprocessors = 0;
  cuDeviceGetAttribute(&multiprocessors, kMultiprocessors, ordinal);
  context->ordinal = ordinal;
  context->process = process;
  context->capacity = total ? total - (mig_of(ordinal) ? 0 : gpu->board.reserved_bytes) : UINT64_MAX / 2;
  context->own_bytes = uint64_t{3} * multiprocessors << 20;
  if (!take_memory(*context, context->own_bytes)) {
    leave_gpu(*process);
    *context = {};
    return kOutOfMemory;
  }
  context->gpu = gpu;
  out = context;
  return kSuccess;
}

Result destroy(Context* context) {
  if (!context) return kInvalidContext;
  free_memory_of(*context);
  leave_gpu(*context->process);
  std::free(context->ptx);
  *context = {};
  if (current == context) current = nullptr;
  return kSuccess;
}

}  // namespace

Context* davit::sim::current_context() { return current; }

Context* davit::sim::context_on(int ordinal) {
  auto* found = std::ranges::find_if(contexts, [&](auto& one) { return one.gpu && one.ordinal == ordinal; });
  return found == std::end(contexts) ? nullptr : found;
}

Result davit::sim::check_context() {
  if (!current) return kInvalidContext;
  if (const auto result = check_mps()) return result;
  return responds(*current->gpu) ? current->broken : kUnknown;
}

bool davit::sim::take_memory(Context& context, uint64_t bytes) {
  return bytes <= mps_client().memory_limit - context.process->bytes &&
         take_memory(*context.process, bytes, context.capacity);
}

void davit::sim::give_memory(Context& context, uint64_t bytes) {
  __atomic_sub_fetch(&context.process->bytes, bytes, __ATOMIC_SEQ_CST);
}

SIM_EXPORT Result cuCtxCreate_v2(Handle* out, unsigned, int ordinal) {
  const auto result = out ? create(current, ordinal) : kInvalidValue;
  if (result == kSuccess) cuCtxSetCurrent(*out = handle_of(*current));
  return result;
}
SIM_EXPORT Result cuCtxCreate_v3(Handle* out, Handle, int, unsigned flags, int ordinal) {
  return cuCtxCreate_v2(out, flags, ordinal);
}
SIM_EXPORT Result cuCtxCreate_v4(Handle* out, Handle, unsigned flags, int ordinal) {
  return cuCtxCreate_v2(out, flags, ordinal);
}
SIM_EXPORT Result cuCtxDestroy_v2(Handle handle) { return destroy(existing(handle)); }

SIM_EXPORT Result cuCtxSetCurrent(Handle handle) {
  auto** green = std::ranges::find(greens, handle, [](Context*& one) { return handle_of(one); });
  current_green = green == std::end(greens) ? nullptr : green;
  current = current_green ? *green : existing(handle);
  return current || !handle ? kSuccess : kInvalidContext;
}

SIM_EXPORT Result cuCtxGetCurrent(Handle* out) {
  *out = !current ? nullptr : current_green ? handle_of(*current_green) : handle_of(*current);
  return kSuccess;
}

SIM_EXPORT Result cuCtxGetDevice(int* out) {
  if (current) *out = current->ordinal;
  return current ? kSuccess : kInvalidContext;
}

SIM_EXPORT Result cuDevicePrimaryCtxRetain(Handle* out, int ordinal) {
  auto* context = primary_of(ordinal);
  if (const auto result = context ? kSuccess : create(context, ordinal)) return result;
  ++context->retains;
  *out = handle_of(*context);
  return kSuccess;
}

SIM_EXPORT Result cuDevicePrimaryCtxRelease_v2(int ordinal) {
  auto* context = primary_of(ordinal);
  return context && --context->retains > 0 ? kSuccess : destroy(context);
}
SIM_EXPORT Result cuDevicePrimaryCtxReset_v2(int ordinal) {
  return primary_of(ordinal) ? destroy(primary_of(ordinal)) : kSuccess;
}
SIM_EXPORT Result cuDevicePrimaryCtxRelease(int ordinal) { return cuDevicePrimaryCtxRelease_v2(ordinal); }
SIM_EXPORT Result cuDevicePrimaryCtxReset(int ordinal) { return cuDevicePrimaryCtxReset_v2(ordinal); }

SIM_EXPORT Result cuDevicePrimaryCtxGetState(int ordinal, unsigned* flags, int* active) {
  *flags = 0;
  *active = primary_of(ordinal) != nullptr;
  return gpu_of(ordinal) ? kSuccess : kInvalidDevice;
}

SIM_EXPORT Result cuGreenCtxCreate(Handle* out, Handle, int ordinal, unsigned) {
  auto** green = std::ranges::find(greens, nullptr);
  Handle primary = nullptr;
  if (const auto result = green == std::end(greens) ? kOutOfMemory : cuDevicePrimaryCtxRetain(&primary, ordinal))
    return result;
  *out = handle_of(*green = existing(primary));
  return kSuccess;
}
SIM_EXPORT Result cuCtxFromGreenCtx(Handle* out, Handle green) { return *out = green, kSuccess; }
SIM_EXPORT Result cuGreenCtxDestroy(Handle green) {
  return cuDevicePrimaryCtxRelease_v2(std::exchange(*reinterpret_cast<Context**>(green), nullptr)->ordinal);
}
