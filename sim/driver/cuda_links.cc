// libcuda on simulated silicon: copies over PCIe and NVLink. They take the time of the host's memory, but events show
// the time of the link.

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "driver/cuda.h"

using namespace davit::cuda;
using namespace davit::sim;

namespace {

constexpr double kGigabytesPerLane = 1.5;
constexpr double kGigabytesPerNvLink = 22;

double pcie_speed(const Gpu& gpu) { return kGigabytesPerLane * gpu.pcie_width(); }

unsigned nvlinks_up(const Gpu& gpu) {
  return gpu.nvlink_count - std::min(gpu.nvlink_count, gpu.signals.symptoms.nvlinks_down);
}

double speed_between(const Gpu& gpu, const Gpu* peer) {
  if (!peer) return pcie_speed(gpu);
  const bool is_linked = gpu.nvlink_peer < 0 || peer == &state().gpus[gpu.nvlink_peer];
  const unsigned links = is_linked ? std::min(nvlinks_up(gpu), nvlinks_up(*peer)) : 0;
  return links ? kGigabytesPerNvLink * links : std::min(pcie_speed(gpu), pcie_speed(*peer));
}

}  // namespace

void davit::sim::count_copy(Context& context, const Gpu* peer, size_t size) {
  if (size >= 1 << 20) context.copy_time += static_cast<int64_t>(size / speed_between(*context.gpu, peer));
}

SIM_EXPORT Result cuMemAllocHost_v2(void** out, size_t size) {
  return (*out = std::malloc(size)) ? check_context() : kOutOfMemory;
}

SIM_EXPORT Result cuDeviceCanAccessPeer(int* out, int ordinal, int peer) {
  constexpr unsigned kConsumerBrand = 5;
  if (!gpu_of(ordinal) || !gpu_of(peer)) return kInvalidDevice;
  *out = ordinal != peer && !mig_of(ordinal) && !mig_of(peer) && gpu_of(ordinal)->brand != kConsumerBrand &&
         gpu_of(ordinal)->compute_major == gpu_of(peer)->compute_major;
  return kSuccess;
}

SIM_EXPORT Result cuCtxEnablePeerAccess(Handle peer, unsigned flags) {
  return !peer ? kInvalidContext : flags != 0 ? kInvalidValue : check_context();
}

SIM_EXPORT Result cuMemcpyPeer(Address to, Handle to_context, Address from, Handle from_context, size_t size) {
  if (const auto result = check_context()) return result;
  auto* target = mapped(to, size);
  const auto* source = mapped(from, size);
  if (!target || !source || !to_context || !from_context) return kInvalidValue;
  std::memcpy(target, source, size);
  auto& context = *current_context();
  count_copy(context, reinterpret_cast<Context*>(handle_of(context) == to_context ? from_context : to_context)->gpu,
             size);
  return kSuccess;
}
