// A capped GPU looks as large as its cap, so that frameworks size their pools to it.

#include <algorithm>

#include "limit/charges.h"
#include "limit/driver_memory.h"

namespace davit::limit {
namespace {

template <typename Size>
void apply_cap(const Account& account, Size& total, Size& free) {
  total = std::min<Size>(total, account.memory_cap);
  free = std::min<Size>(free, total - std::min<Size>(account.used(), total));
}

/// Returns whether the GPU has a cap.
template <typename Memory>
bool apply_cap(nvml::Device device, Memory& memory) {
  char uuid[nvml::kTextSize] = {};
  const auto* account = real::nvmlDeviceGetUUID(device, uuid, sizeof uuid) == kSuccess ? account_of(uuid) : nullptr;
  if (!account || !account->memory_cap) return false;
  apply_cap(*account, memory.total, memory.free);
  memory.used = std::min<uint64_t>(account->used(), memory.total);
  return true;
}

}  // namespace

Result cuDeviceTotalMem_v2(size_t* total, int ordinal) {
  const Result result = real::cuDeviceTotalMem_v2(total, ordinal);
  const auto* account = result == kSuccess ? account_of(ordinal) : nullptr;
  if (account && account->memory_cap) *total = std::min<size_t>(*total, account->memory_cap);
  return result;
}

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  size_t real_free = 0;
  size_t real_total = 0;
  const Result result = real::cuMemGetInfo_v2(&real_free, &real_total);
  if (result != kSuccess) return result;
  if (const auto* account = open_charge().account; account && account->memory_cap) {
    settle_pools(false);
    settle_driver_memory(*account);
    apply_cap(*account, real_total, real_free);
  }
  if (free) *free = real_free;
  if (total) *total = real_total;
  return result;
}

Result nvmlDeviceGetMemoryInfo(nvml::Device device, nvml::Memory* memory) {
  const Result result = real::nvmlDeviceGetMemoryInfo(device, memory);
  if (result == kSuccess) apply_cap(device, *memory);
  return result;
}

Result nvmlDeviceGetMemoryInfo_v2(nvml::Device device, nvml::MemoryV2* memory) {
  const Result result = real::nvmlDeviceGetMemoryInfo_v2(device, memory);
  if (result == kSuccess && apply_cap(device, *memory)) memory->reserved = 0;
  return result;
}

}  // namespace davit::limit
