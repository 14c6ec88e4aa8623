#include "limit/charges.h"

#include "limit/driver_memory.h"
#include "limit/lock.h"
#include "limit/table.h"

namespace davit::limit {
namespace {

Lock charges_lock;
Table<Charge> charges;

}  // namespace

void make_room(const Account& account) {
  settle_pools(true);
  settle_driver_memory(account);
}

bool reserve(const Account& account, uint64_t bytes) {
  settle_driver_memory_for(account, bytes);
  if (account.charge(bytes)) return true;
  make_room(account);
  return account.charge(bytes);
}

Charge open_charge() {
  Charge charge;
  if (real::cuCtxGetCurrent(&charge.context) != kSuccess || !charge.context) return {};
  if ((charge.account = account_of_charge(key_of(charge.context)))) return charge;
  // One that was not seen made is the primary one, which the CUDA runtime makes by a private interface, or a green
  // context, which is a view of that.
  int ordinal = 0;
  if (real::cuCtxGetDevice(&ordinal) != kSuccess || !(charge.account = account_of(ordinal))) return {};
  if (Handle primary = primary_context(ordinal)) charge.context = primary;
  if (account_of_charge(key_of(charge.context))) return charge;
  const auto overhead = context_overhead(ordinal);
  charge.account->adjust(static_cast<int64_t>(overhead));
  keep_charge(key_of(charge.context), {charge.account, overhead, charge.context});
  return charge;
}

void keep_charge(uint64_t key, const Charge& charge) {
  const Lock::Held held(charges_lock);
  if (const auto* old = charges.find(key)) old->account->adjust(-static_cast<int64_t>(old->bytes));
  charges.put(key, charge);
}

Charge take_charge(uint64_t key) {
  const Lock::Held held(charges_lock);
  Charge charge;
  charges.take(key, charge);
  return charge;
}

const Account* account_of_charge(uint64_t key) {
  const Lock::Held held(charges_lock);
  const auto* charge = charges.find(key);
  return charge ? charge->account : nullptr;
}

void end_context(Handle context) {
  forget_timing(context);
  const auto* account = account_of_charge(key_of(context));
  {
    const Lock::Held held(charges_lock);
    charges.remove_if([&](uint64_t, const Charge& charge) {
      if (charge.context == context) charge.account->adjust(-static_cast<int64_t>(charge.bytes));
      return charge.context == context;
    });
  }
  if (account) settle_driver_memory(*account);
}

// An estimate: most of it is a stack for every thread that the GPU can hold, and as much again.
uint64_t context_overhead(int ordinal) {
  int multiprocessors = 0;
  int threads = 0;
  real::cuDeviceGetAttribute(&multiprocessors, kMultiprocessors, ordinal);
  real::cuDeviceGetAttribute(&threads, kThreadsPerMultiprocessor, ordinal);
  return footprint(16 * kPage + uint64_t{2048} * multiprocessors * threads);
}

}  // namespace davit::limit
