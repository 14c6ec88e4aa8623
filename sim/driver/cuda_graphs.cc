// libcuda on simulated silicon: capturing a stream into a graph. One stream is captured at a time, in global mode, and
// a graph holds only allocations.

#include <cstdlib>
#include <utility>

#include "driver/cuda.h"

using namespace davit::cuda;
using namespace davit::sim;

namespace {

constexpr Result kIllegalState = 401, kCaptureUnsupported = 900, kCaptureInvalidated = 901;

struct Graph {
  uint64_t bytes;
};

struct Capture {
  Handle stream;  ///< null while there is no capture
  Graph graph;
  bool is_invalid;
} capture;

thread_local int capture_mode = 0;

bool is_captured(Handle stream) { return stream && stream == capture.stream; }

}  // namespace

Result davit::sim::forbid_in_capture() {
  if (!capture.stream || capture_mode == kRelaxedCapture) return kSuccess;
  capture.is_invalid = true;
  return kCaptureUnsupported;
}

std::optional<Result> davit::sim::capture_allocation(Handle stream, Address* out, size_t size) {
  if (!is_captured(stream)) return std::nullopt;
  if (capture.is_invalid) return kCaptureInvalidated;
  capture.graph.bytes += size;
  return add_graph_block(out, size);
}

/// Streams differ only in whether they are captured: their work all runs in one order.
SIM_EXPORT Result cuStreamCreate(Handle* out, unsigned) {
  return (*out = static_cast<Handle>(std::malloc(1))) ? check_context() : kOutOfMemory;
}

SIM_EXPORT Result cuStreamBeginCapture_v2(Handle stream, int) {
  if (!stream) return kCaptureUnsupported;
  if (capture.stream) return kIllegalState;
  capture = {stream, {}, false};
  return check_context();
}

SIM_EXPORT Result cuStreamEndCapture(Handle stream, Handle* out) {
  if (!is_captured(stream)) return kIllegalState;
  const auto ended = std::exchange(capture, {});
  if (ended.is_invalid) return kCaptureInvalidated;
  auto* graph = static_cast<Graph*>(std::malloc(sizeof(Graph)));
  if (graph) *out = handle_of(*graph = ended.graph);
  return graph ? kSuccess : kOutOfMemory;
}

SIM_EXPORT Result cuStreamIsCapturing(Handle stream, int* out) {
  *out = is_captured(stream) ? 1 + capture.is_invalid : 0;
  return check_context();
}

SIM_EXPORT Result cuThreadExchangeStreamCaptureMode(int* mode) { return std::swap(capture_mode, *mode), kSuccess; }

SIM_EXPORT Result cuGraphInstantiateWithFlags(Handle* out, Handle graph, unsigned long long) {
  return (*out = graph) ? check_context() : kInvalidValue;
}

/// Graphs share the memory that the device keeps for them.
SIM_EXPORT Result cuGraphLaunch(Handle graph, Handle) {
  if (const auto result = graph ? check_context() : kInvalidHandle) return result;
  auto& context = *current_context();
  const auto bytes = reinterpret_cast<Graph*>(graph)->bytes;
  if (bytes <= context.graph_bytes) return kSuccess;
  if (!take_memory(context, bytes - context.graph_bytes)) return kOutOfMemory;
  context.graph_bytes = bytes;
  return kSuccess;
}
SIM_EXPORT Result cuGraphLaunch_ptsz(Handle graph, Handle stream) { return cuGraphLaunch(graph, stream); }

SIM_EXPORT Result cuDeviceGraphMemTrim(int ordinal) {
  if (auto* context = context_on(ordinal)) give_memory(*context, std::exchange(context->graph_bytes, 0));
  return gpu_of(ordinal) ? kSuccess : kInvalidDevice;
}
