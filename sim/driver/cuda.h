#pragma once

// What the parts of the simulated libcuda share.

#include <optional>

#include "driver/processes.h"
#include "driver/ptx.h"
#include "host/cuda_exercise_abi.h"
#include "limit/lock.h"
#include "tenant_abi.h"

namespace davit::cuda {
// So that a definition that strays from davit's declaration does not compile.
#define DAVIT_SIM_DECLARE(name, parameters, ...) SIM_EXPORT Result name parameters;
#define DAVIT_SIM_DECLARE_TWINS(name, parameters, since) \
  DAVIT_SIM_DECLARE(name, parameters) DAVIT_SIM_DECLARE(name##_ptsz, parameters)
DAVIT_CUDA_FUNCTIONS(DAVIT_SIM_DECLARE)
DAVIT_STREAM_HOOKS(DAVIT_SIM_DECLARE_TWINS)
DAVIT_PLAIN_HOOKS(DAVIT_SIM_DECLARE)
DAVIT_LIMIT_CALLS(DAVIT_SIM_DECLARE)
DAVIT_CUDA_EXERCISE_FUNCTIONS(DAVIT_SIM_DECLARE)
DAVIT_TENANT_CALLS(DAVIT_SIM_DECLARE)
SIM_EXPORT Result cuGetExportTable(const void**, const Uuid*);
}  // namespace davit::cuda

namespace davit::sim {

/// The GPU behind a CUDA device; null if there is no such device.
const Gpu* gpu_of(int ordinal);
const MigDevice* mig_of(int ordinal);

struct Context {
  const Gpu* gpu;  ///< null while it does not exist
  int ordinal;
  unsigned retains;  ///< 0 unless it is the device's primary one
  Client* process;
  uint64_t capacity, own_bytes, graph_bytes;
  char* ptx;
  PtxKernel kernel;
  int64_t kernel_time;  ///< of a timed kernel, in nanoseconds
  int64_t done_at;
  int64_t last_event;
  int64_t copy_time;    ///< of the large copies since then, by their link's speed
  cuda::Result broken;  ///< a kernel's failure shows at the next wait, and stays
};

/// One for all of a process's threads. Null if there is none.
Context* current_context();
cuda::Result check_context();
/// Any of this process's on that device.
Context* context_on(int ordinal);

template <typename Object>
cuda::Handle handle_of(Object& object) {
  return reinterpret_cast<cuda::Handle>(&object);
}

bool take_memory(Context& context, uint64_t bytes);
void give_memory(Context& context, uint64_t bytes);
void free_memory_of(const Context& context);
/// Gives back what the pools hold beyond their thresholds, as any wait does.
void release_pools();
char* mapped(cuda::Address address, size_t size);
/// One bit of each of the context's larger allocations is stuck at 1.
void spoil_memory_of(const Context& context);
/// A block whose memory a graph takes when it is launched.
cuda::Result add_graph_block(cuda::Address* out, size_t size);

/// Empty unless the stream is being captured.
std::optional<cuda::Result> capture_allocation(cuda::Handle stream, cuda::Address* out, size_t size);
/// For a call that is unsafe while any thread captures a graph. Unless this thread is in relaxed mode, the call and the
/// capture both fail.
cuda::Result forbid_in_capture();

/// To the host if `peer` is null.
void count_copy(Context& context, const Gpu* peer, size_t size);

struct MpsClient {
  int connection = -1;
  uint64_t memory_limit = UINT64_MAX;
  unsigned thread_percent = 100;
};
const MpsClient& mps_client();
/// A process that finds no daemon goes on without.
cuda::Result join_mps();
cuda::Result check_mps();

}  // namespace davit::sim
