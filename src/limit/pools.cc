// Stream-ordered memory. A pool keeps what is freed into it, so the charge follows the pool's size, not its
// allocations.

#include <optional>

#include "limit/charges.h"
#include "limit/driver_memory.h"
#include "limit/lock.h"
#include "limit/table.h"

namespace davit::limit {
namespace {

struct Pool {
  Handle handle;
  const Account* account;  ///< null for one that is not counted, such as one in the host's memory
  uint64_t bytes;
  bool is_managed = false;  ///< its memory moves to whichever GPU uses it

  uint64_t size(int attribute) const {
    const RelaxedCapture relaxed;
    uint64_t value = 0;
    return real::cuMemPoolGetAttribute(handle, attribute, &value) == kSuccess ? value : bytes;
  }

  void settle() {
    if (!account) return;
    const auto reserved = size(kPoolReserved);
    if (reserved != bytes) account->adjust(static_cast<int64_t>(reserved - bytes));
    bytes = reserved;
  }
};

Lock pools_lock;
Table<Pool> pools;
std::atomic<bool> has_pools;

/// One that was not seen made is a device's default pool.
Pool* pool_for(Handle handle) {
  if (auto* known = pools.find(key_of(handle))) return known;
  const RelaxedCapture relaxed;
  const Account* account = nullptr;
  int count = 0;
  real::cuDeviceGetCount(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    Handle its = nullptr;
    if (real::cuDeviceGetDefaultMemPool(&its, ordinal) == kSuccess && its == handle) account = account_of(ordinal);
  }
  return pools.put(key_of(handle), {handle, account, 0});
}

/// Empty if the cap has no room, and then `short_of` is the account.
template <typename Allocate>
std::optional<Result> try_to_allocate(Handle handle, Address* out, size_t size, Handle stream, const Account*& short_of,
                                      const Allocate& allocate) {
  const Lock::Held held(pools_lock);
  auto* pool = pool_for(handle);
  if (pool && pool->is_managed && !pool->account) pool->account = current_account();
  if (!pool || !pool->account || !pool->account->memory_cap) return allocate();
  const auto& account = *(short_of = pool->account);
  has_pools = true;
  pool->settle();
  if (size > pool->bytes - pool->size(kPoolUsed)) {
    settle_driver_memory_for(account, size);
    if (!account.charge(footprint(size))) return std::nullopt;
    pool->bytes += footprint(size);
  }
  const auto expected = pool->bytes;
  const Result result = allocate();
  pool->settle();
  if (result != kSuccess || pool->bytes <= expected || account.used() <= account.memory_cap) return result;
  // The pool grows in steps of its own, or was too fragmented to use what it had.
  real::cuMemFreeAsync(*out, stream);
  return std::nullopt;
}

template <typename Allocate>
Result allocate_from(Handle handle, Address* out, size_t size, Handle stream, const Allocate& allocate) {
  const auto* account = open_charge().account;
  // In a capture this only adds a node. The graph takes the memory at its launch, as part of the driver's.
  if (is_capturing(stream))
    return account && account->memory_cap && size > account->memory_cap ? kOutOfMemory : allocate();
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (const auto result = try_to_allocate(handle, out, size, stream, account, allocate)) return *result;
    // What is being freed on the stream cannot be given back until the stream gets there. No lock is held, as the
    // stream may wait for another of the program's threads.
    const RelaxedCapture relaxed;
    real::cuStreamSynchronize(stream);
    make_room(*account);
  }
  return kOutOfMemory;
}

/// A wait is when a pool gives memory back, which another process may need while this one idles.
Result after_wait(Result result) {
  if (has_pools.load(std::memory_order_relaxed)) settle_pools(false);
  return result;
}

Result note_pool(Result result, const Handle* handle, const Location* location, int type) {
  if (result != kSuccess) return result;
  const auto* account = location->type == kOnDevice ? account_of(location->id) : nullptr;
  const Lock::Held held(pools_lock);
  if (!pools.find(key_of(*handle))) pools.put(key_of(*handle), {*handle, account, 0, type == kManagedAllocation});
  return result;
}

/// The current pool of the stream's device, which need not be the thread's.
Handle pool_of(Handle stream) {
  const RelaxedCapture relaxed;
  int ordinal = 0;
  real::cuCtxGetDevice(&ordinal);
  Handle context = nullptr;
  const auto* account =
      real::cuStreamGetCtx(stream, &context) == kSuccess ? account_of_charge(key_of(context)) : nullptr;
  if (int count = 0; account && account != account_of(ordinal) && real::cuDeviceGetCount(&count) == kSuccess) {
    for (ordinal = 0; ordinal < count && account_of(ordinal) != account;) ++ordinal;
  }
  Handle pool = nullptr;
  real::cuDeviceGetMemPool(&pool, ordinal);
  return pool;
}

}  // namespace

void settle_pools(bool trim) {
  const RelaxedCapture relaxed;
  const Lock::Held held(pools_lock);
  pools.remove_if([&](uint64_t, Pool& pool) {
    if (trim && pool.account) real::cuMemPoolTrimTo(pool.handle, 0);
    pool.settle();
    return false;
  });
}

Result cuMemAllocAsync(Address* out, size_t size, Handle stream) {
  return allocate_from(pool_of(stream), out, size, stream, [&] { return real::cuMemAllocAsync(out, size, stream); });
}

Result cuMemAllocAsync_ptsz(Address* out, size_t size, Handle stream) {
  return allocate_from(pool_of(stream), out, size, per_thread(stream),
                       [&] { return real::cuMemAllocAsync_ptsz(out, size, stream); });
}

Result cuMemAllocFromPoolAsync(Address* out, size_t size, Handle pool, Handle stream) {
  return allocate_from(pool, out, size, stream, [&] { return real::cuMemAllocFromPoolAsync(out, size, pool, stream); });
}

Result cuMemAllocFromPoolAsync_ptsz(Address* out, size_t size, Handle pool, Handle stream) {
  return allocate_from(pool, out, size, per_thread(stream),
                       [&] { return real::cuMemAllocFromPoolAsync_ptsz(out, size, pool, stream); });
}

Result cuCtxSynchronize() { return after_wait(real::cuCtxSynchronize()); }
Result cuCtxSynchronize_v2(Handle context) { return after_wait(real::cuCtxSynchronize_v2(context)); }
Result cuEventSynchronize(Handle event) { return after_wait(real::cuEventSynchronize(event)); }
Result cuStreamSynchronize(Handle stream) { return after_wait(real::cuStreamSynchronize(stream)); }
Result cuStreamSynchronize_ptsz(Handle stream) { return after_wait(real::cuStreamSynchronize_ptsz(stream)); }

// These also free plain memory.
Result cuMemFreeAsync(Address address, Handle stream) {
  return free_with(address, [&] { return real::cuMemFreeAsync(address, stream); });
}

Result cuMemFreeAsync_ptsz(Address address, Handle stream) {
  return free_with(address, [&] { return real::cuMemFreeAsync_ptsz(address, stream); });
}

Result cuMemPoolCreate(Handle* out, const PoolProperties* properties) {
  const Result result = real::cuMemPoolCreate(out, properties);
  return properties ? note_pool(result, out, &properties->location, properties->type) : result;
}

Result cuMemGetDefaultMemPool(Handle* out, Location* location, int type) {
  return note_pool(real::cuMemGetDefaultMemPool(out, location, type), out, location, type);
}

Result cuMemGetMemPool(Handle* out, Location* location, int type) {
  return note_pool(real::cuMemGetMemPool(out, location, type), out, location, type);
}

Result cuMemPoolTrimTo(Handle handle, size_t keep) {
  const Lock::Held held(pools_lock);
  const Result result = real::cuMemPoolTrimTo(handle, keep);
  if (auto* pool = pools.find(key_of(handle))) pool->settle();
  return result;
}

/// What is still allocated from it stays on the GPU, and stays charged.
Result cuMemPoolDestroy(Handle handle) {
  const Lock::Held held(pools_lock);
  const auto* known = pools.find(key_of(handle));
  const auto in_use = known ? known->size(kPoolUsed) : 0;
  const Result result = real::cuMemPoolDestroy(handle);
  if (Pool pool{}; result == kSuccess && pools.take(key_of(handle), pool) && pool.account) {
    pool.account->adjust(static_cast<int64_t>(in_use - pool.bytes));
  }
  return result;
}

}  // namespace davit::limit
