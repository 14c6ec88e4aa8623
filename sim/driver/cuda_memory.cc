// libcuda on simulated silicon: each way of getting memory. It is the host's, and untouched until it is used.

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <span>

#include "driver/cuda.h"

using namespace davit::cuda;
using namespace davit::sim;
using Held = davit::limit::Lock::Held;

namespace {

constexpr uint64_t kPage = 2 << 20;
constexpr uint64_t kPoolStep = 32 << 20;

struct Pool {
  int ordinal;
  uint64_t reserved, used, threshold;
};

struct Block {
  char* bytes;
  size_t size;
  Context* context;
  uint64_t taken;  ///< of the GPU, or of the pool
  Pool* pool;
  unsigned references;  ///< for one from cuMemCreate, its handles and mappings
  Address address() const { return reinterpret_cast<Address>(bytes); }
};

struct Mapping {
  Address address, handle;
};

davit::limit::Lock lock;
Block blocks[8192];
size_t block_count;
Mapping mappings[256];
std::span<char> registered;  ///< of the host's memory, for kernels to use
Pool pools[kMaxGpus + 16];   ///< each device's own, then those that were made
size_t pool_count = kMaxGpus;

uint64_t round_up(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

Block* block_at(Address address) {
  for (size_t i = block_count; i-- > 0;) {
    if (blocks[i].address() == address) return &blocks[i];
  }
  return nullptr;
}

Result add_block(Address* out, size_t size, Context* context, Pool* pool = nullptr, bool is_backed = true) {
  if (!context) return kInvalidContext;
  if (const auto result = check_context()) return result;
  if (!out || size == 0) return kInvalidValue;
  const Held held(lock);
  if (size > context->capacity || block_count == std::size(blocks)) return kOutOfMemory;
  const auto taken = is_backed ? round_up(size, size <= kPage / 2 || pool ? 512 : kPage) : 0;
  const auto growth = !pool                                 ? taken
                      : pool->used + taken > pool->reserved ? round_up(pool->used + taken - pool->reserved, kPoolStep)
                                                            : 0;
  if (!take_memory(*context, growth)) return kOutOfMemory;
  void* bytes = size < kPage
                    ? std::malloc(size)
                    : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (!bytes || bytes == MAP_FAILED) return give_memory(*context, growth), kOutOfMemory;
  if (pool) *pool = {pool->ordinal, pool->reserved + growth, pool->used + taken, pool->threshold};
  *out = (blocks[block_count++] = {static_cast<char*>(bytes), size, context, taken, pool, 1}).address();
  return kSuccess;
}

void remove_block(Block& block) {
  if (block.size < kPage) std::free(block.bytes);
  if (block.size >= kPage) munmap(block.bytes, block.size);
  if (block.pool) block.pool->used -= block.taken;
  if (!block.pool) give_memory(*block.context, block.taken);
  block = blocks[--block_count];
}

Result release(Address address) {
  if (const auto result = check_context()) return result;
  const Held held(lock);
  auto* block = block_at(address);
  if (block && --block->references == 0) remove_block(*block);
  return block ? kSuccess : kInvalidValue;
}

void trim(Pool& pool, uint64_t keep) {
  const auto left = std::min(pool.reserved, round_up(std::max(pool.used, std::min(keep, pool.reserved)), kPoolStep));
  if (auto* context = context_on(pool.ordinal)) give_memory(*context, pool.reserved - left);
  pool.reserved = left;
}

Pool& pool_of(Handle handle) { return *reinterpret_cast<Pool*>(handle); }

Result add_array(Handle* out, const ArrayShape& shape, unsigned levels) {
  const uint64_t element = shape.channels * (shape.format == 0x20 ? 4 : 1);
  uint64_t size = 0;
  for (unsigned level = 0; level < levels; ++level) {
    const auto extent = [&](size_t whole) { return std::max<size_t>(whole >> level, 1); };
    size += round_up(extent(shape.width) * element, 512) * extent(shape.height) * extent(shape.depth);
  }
  return add_block(reinterpret_cast<Address*>(out), size, current_context());
}

}  // namespace

char* davit::sim::mapped(Address address, size_t size) {
  for (const auto& block : std::span(blocks, block_count)) {
    const auto offset = address - block.address();
    if (offset < block.size && size <= block.size - offset) return block.bytes + offset;
  }
  const auto offset = address - reinterpret_cast<Address>(registered.data());
  return offset < registered.size() && size <= registered.size() - offset ? &registered[offset] : nullptr;
}

Result davit::sim::add_graph_block(Address* out, size_t size) {
  return add_block(out, size, current_context(), nullptr, false);
}

void davit::sim::free_memory_of(const Context& context) {
  const Held held(lock);
  for (size_t i = block_count; i-- > 0;) {
    if (blocks[i].context == &context) remove_block(blocks[i]);
  }
  for (auto& pool : pools) {
    if (pool.ordinal == context.ordinal) trim(pool, 0);
  }
}

void davit::sim::spoil_memory_of(const Context& context) {
  constexpr size_t kStuckByte = 200 << 10;
  for (const auto& block : std::span(blocks, block_count)) {
    if (block.context == &context && block.size > kStuckByte) block.bytes[kStuckByte] |= 1;
  }
}

void davit::sim::release_pools() {
  const Held held(lock);
  for (auto& pool : pools) {
    if (pool.reserved) trim(pool, pool.threshold);
  }
}

SIM_EXPORT Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  if (const auto result = check_context()) return result;
  const auto& context = *current_context();
  *total = context.capacity;
  *free = std::min(context.capacity - memory_in_use(*context.gpu, context.process->gpu_instance),
                   mps_client().memory_limit - context.process->bytes);
  return kSuccess;
}

SIM_EXPORT Result cuMemAlloc_v2(Address* out, size_t size) { return add_block(out, size, current_context()); }
SIM_EXPORT Result cuMemAllocManaged(Address* out, size_t size, unsigned) {
  return add_block(out, size, current_context());
}
SIM_EXPORT Result cuMemFree_v2(Address address) { return release(address); }

SIM_EXPORT Result cuMemHostRegister_v2(void* start, size_t size, unsigned) {
  if (!registered.empty()) return kOutOfMemory;
  registered = {static_cast<char*>(start), size};
  return check_context();
}

SIM_EXPORT Result cuMemAllocPitch_v2(Address* out, size_t* pitch, size_t width, size_t height, unsigned) {
  return add_block(out, (*pitch = round_up(width, 512)) * height, current_context());
}

SIM_EXPORT Result cuMemcpyHtoD_v2(Address to, const void* from, size_t size) {
  if (const auto result = check_context()) return result;
  auto* bytes = mapped(to, size);
  if (!bytes || !from) return kInvalidValue;
  std::memcpy(bytes, from, size);
  count_copy(*current_context(), nullptr, size);
  return kSuccess;
}

SIM_EXPORT Result cuMemcpyDtoH_v2(void* to, Address from, size_t size) {
  if (const auto result = cuCtxSynchronize()) return result;
  const auto* bytes = mapped(from, size);
  if (!bytes || !to) return kInvalidValue;
  std::memcpy(to, bytes, size);
  count_copy(*current_context(), nullptr, size);
  return kSuccess;
}

SIM_EXPORT Result cuArrayCreate_v2(Handle* out, const ArrayShape2d* flat) {
  return add_array(out, {flat->width, flat->height, 0, flat->format, flat->channels, 0}, 1);
}
SIM_EXPORT Result cuArray3DCreate_v2(Handle* out, const ArrayShape* shape) { return add_array(out, *shape, 1); }
SIM_EXPORT Result cuMipmappedArrayCreate(Handle* out, const ArrayShape* shape, unsigned levels) {
  return add_array(out, *shape, levels);
}
SIM_EXPORT Result cuArrayDestroy(Handle array) { return release(reinterpret_cast<Address>(array)); }
SIM_EXPORT Result cuMipmappedArrayDestroy(Handle array) { return release(reinterpret_cast<Address>(array)); }

SIM_EXPORT Result cuDeviceGetDefaultMemPool(Handle* out, int ordinal) {
  if (!gpu_of(ordinal) || ordinal >= static_cast<int>(kMaxGpus)) return kInvalidDevice;
  pools[ordinal].ordinal = ordinal;
  *out = handle_of(pools[ordinal]);
  return kSuccess;
}
SIM_EXPORT Result cuDeviceGetMemPool(Handle* out, int ordinal) { return cuDeviceGetDefaultMemPool(out, ordinal); }

SIM_EXPORT Result cuMemPoolCreate(Handle* out, const PoolProperties* properties) {
  if (pool_count == std::size(pools) || !gpu_of(properties->location.id)) return kInvalidValue;
  *out = handle_of(pools[pool_count++] = {properties->location.id, 0, 0, 0});
  return kSuccess;
}

SIM_EXPORT Result cuMemGetDefaultMemPool(Handle* out, Location* location, int type) {
  if (type != kManagedAllocation) return cuDeviceGetDefaultMemPool(out, location->id);
  static Handle managed;
  const PoolProperties properties{type, 0, *location, {}};
  const auto result = managed ? kSuccess : cuMemPoolCreate(&managed, &properties);
  *out = managed;
  return result;
}
SIM_EXPORT Result cuMemGetMemPool(Handle* out, Location* location, int type) {
  return cuMemGetDefaultMemPool(out, location, type);
}

SIM_EXPORT Result cuMemPoolTrimTo(Handle pool, size_t keep) {
  if (const auto result = forbid_in_capture()) return result;
  const Held held(lock);
  trim(pool_of(pool), keep);
  return kSuccess;
}
SIM_EXPORT Result cuMemPoolDestroy(Handle pool) { return pool_of(pool).threshold = 0, cuMemPoolTrimTo(pool, 0); }

SIM_EXPORT Result cuMemPoolGetAttribute(Handle pool, int attribute, void* out) {
  if (const auto result = forbid_in_capture()) return result;
  *static_cast<uint64_t*>(out) = attribute == kPoolUsed ? pool_of(pool).used : pool_of(pool).reserved;
  return attribute == kPoolUsed || attribute == kPoolReserved ? kSuccess : kInvalidValue;
}

SIM_EXPORT Result cuMemPoolSetAttribute(Handle pool, int attribute, void* value) {
  if (attribute == kPoolReleaseThreshold) pool_of(pool).threshold = *static_cast<uint64_t*>(value);
  return attribute == kPoolReleaseThreshold ? kSuccess : kInvalidValue;
}

SIM_EXPORT Result cuMemAllocFromPoolAsync(Address* out, size_t size, Handle pool, Handle stream) {
  if (const auto result = capture_allocation(stream, out, size)) return *result;
  return add_block(out, size, context_on(pool_of(pool).ordinal), &pool_of(pool));
}

SIM_EXPORT Result cuMemAllocAsync(Address* out, size_t size, Handle stream) {
  Handle pool = nullptr;
  if (!current_context() || cuDeviceGetMemPool(&pool, current_context()->ordinal) != kSuccess) return kInvalidContext;
  return cuMemAllocFromPoolAsync(out, size, pool, stream);
}

SIM_EXPORT Result cuMemFreeAsync(Address address, Handle) { return release(address); }
SIM_EXPORT Result cuMemFreeAsync_ptsz(Address address, Handle) { return release(address); }
SIM_EXPORT Result cuMemAllocAsync_ptsz(Address* out, size_t size, Handle stream) {
  return cuMemAllocAsync(out, size, stream);
}
SIM_EXPORT Result cuMemAllocFromPoolAsync_ptsz(Address* out, size_t size, Handle pool, Handle stream) {
  return cuMemAllocFromPoolAsync(out, size, pool, stream);
}

SIM_EXPORT Result cuMemCreate(Address* out, size_t size, const AllocationProperties* properties, unsigned long long) {
  return size % kPage == 0 ? add_block(out, size, context_on(properties->location.id)) : kInvalidValue;
}
SIM_EXPORT Result cuMemRelease(Address handle) { return release(handle); }

/// The addresses are only numbers: a kernel cannot reach memory through a mapping.
SIM_EXPORT Result cuMemAddressReserve(Address* out, size_t size, size_t, Address, unsigned long long) {
  static Address next = Address{1} << 60;
  *out = __atomic_fetch_add(&next, size, __ATOMIC_RELAXED);
  return kSuccess;
}

SIM_EXPORT Result cuMemMap(Address address, size_t size, size_t, Address handle, unsigned long long) {
  const Held held(lock);
  auto* block = block_at(handle);
  auto* mapping = std::ranges::find(mappings, Address{}, &Mapping::address);
  if (!block || size != block->size || mapping == std::end(mappings)) return kInvalidValue;
  *mapping = {address, handle};
  ++block->references;
  return kSuccess;
}

SIM_EXPORT Result cuMemUnmap(Address address, size_t size) {
  for (auto& mapping : mappings) {
    if (mapping.address - address >= size) continue;
    release(mapping.handle);
    mapping = {};
  }
  return kSuccess;
}

SIM_EXPORT Result cuMemRetainAllocationHandle(Address* out, void* address) {
  const Held held(lock);
  const auto* mapping = std::ranges::find(mappings, reinterpret_cast<Address>(address), &Mapping::address);
  if (!address || mapping == std::end(mappings)) return kInvalidValue;
  ++block_at(*out = mapping->handle)->references;
  return kSuccess;
}
