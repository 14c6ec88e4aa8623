#pragma once

// What this process has been charged for, by the address or handle through which it will be freed.

#include <initializer_list>

#include "limit/driver_memory.h"

namespace davit::limit {

constexpr uint64_t kPage = uint64_t{2} << 20;

/// The driver packs small allocations 512 bytes apart, and gives larger ones whole pages.
constexpr uint64_t footprint(uint64_t bytes) {
  const uint64_t unit = bytes <= kPage / 2 ? 512 : kPage;
  return bytes > UINT64_MAX - unit ? UINT64_MAX : (bytes + unit - 1) & ~(unit - 1);
}

struct Charge {
  const Account* account = nullptr;  ///< null for memory that is not counted
  uint64_t bytes = 0;
  Handle context = nullptr;  ///< whose end frees it
};

inline uint64_t key_of(Handle handle) { return reinterpret_cast<uint64_t>(handle); }
inline uint64_t key_of(Address address) { return address; }

/// Empties this process's pools, and refunds what the driver has given back by itself.
void make_room(const Account& account);

/// Charges `bytes`, making room if need be.
bool reserve(const Account& account, uint64_t bytes);

/// A charge of no bytes for the calling thread's context, which is itself charged if it was not yet.
Charge open_charge();

void keep_charge(uint64_t key, const Charge& charge);
/// Forgets it, and leaves the refund to the caller. Its account is null if there was none.
Charge take_charge(uint64_t key);
const Account* account_of_charge(uint64_t key);
/// Refunds a context and all that was allocated in it.
void end_context(Handle context);

/// Null while the device's is not active.
Handle primary_context(int ordinal);

/// What the driver itself takes for a context on that device.
uint64_t context_overhead(int ordinal);

/// Runs `allocate`, which sets `*out`, if the charge fits.
template <typename Key, typename Allocate>
Result allocate_for(const Charge& charge, const Key* out, const Allocate& allocate) {
  if (!charge.account) return allocate();
  settle_driver_memory_for(*charge.account, charge.bytes);
  for (const bool is_retry : {false, true}) {
    if (is_retry) make_room(*charge.account);
    const InFlight in_flight(*charge.account, charge.bytes);
    if (!charge.account->charge(charge.bytes)) continue;
    const Result result = allocate();
    if (result == kSuccess) {
      keep_charge(key_of(*out), charge);
    } else {
      charge.account->adjust(-static_cast<int64_t>(charge.bytes));
    }
    return result;
  }
  return kOutOfMemory;
}

/// The record goes first, as another thread may be given the same address at once.
template <typename Free>
Result free_with(uint64_t key, const Free& free) {
  const auto charge = take_charge(key);
  if (!charge.account) return free();
  const InFlight in_flight(*charge.account, charge.bytes);
  const Result result = free();
  if (result == kSuccess) charge.account->adjust(-static_cast<int64_t>(charge.bytes));
  if (result != kSuccess) keep_charge(key, charge);
  return result;
}

/// Brings the charges for this process's pools up to date, as they shrink by themselves. With `trim`, empties them.
void settle_pools(bool trim);

/// Forgets the events that time a context's launches.
void forget_timing(Handle context);

}  // namespace davit::limit
