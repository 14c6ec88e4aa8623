// A context costs memory before it allocates any, and its end frees all that it allocated.

#include "limit/charges.h"
#include "limit/lock.h"
#include "limit/table.h"

namespace davit::limit {
namespace {

Lock primaries_lock;
Table<Handle> primaries;  ///< by 1 + the ordinal

template <typename Create>
Result create_context(Handle* out, int ordinal, const Create& create) {
  const auto* account = account_of(ordinal);
  if (!account) return create();
  const auto overhead = context_overhead(ordinal);
  if (!reserve(*account, overhead)) return kOutOfMemory;
  const Result result = create();
  if (result == kSuccess) {
    keep_charge(key_of(*out), {account, overhead, *out});
  } else {
    account->adjust(-static_cast<int64_t>(overhead));
  }
  return result;
}

bool is_active(int ordinal) {
  unsigned flags = 0;
  int active = 0;
  return real::cuDevicePrimaryCtxGetState(ordinal, &flags, &active) == kSuccess && active;
}

template <typename Release>
Result release_primary(int ordinal, Release& release) {
  const Lock::Held held(primaries_lock);
  // One that the CUDA runtime made by its private interface is known only by asking for it.
  if (Handle context = primaries.find(ordinal + 1) ? nullptr : primary_context(ordinal))
    primaries.put(ordinal + 1, context);
  const Result result = release(ordinal);
  if (Handle context = nullptr; result == kSuccess && !is_active(ordinal) && primaries.take(ordinal + 1, context)) {
    end_context(context);
  }
  return result;
}

}  // namespace

Handle primary_context(int ordinal) {
  const RelaxedCapture relaxed;
  Handle context = nullptr;
  if (!is_active(ordinal) || real::cuDevicePrimaryCtxRetain(&context, ordinal) != kSuccess) return nullptr;
  real::cuDevicePrimaryCtxRelease(ordinal);
  return context;
}

Result cuCtxCreate_v2(Handle* out, unsigned flags, int ordinal) {
  return create_context(out, ordinal, [&] { return real::cuCtxCreate_v2(out, flags, ordinal); });
}

Result cuCtxCreate_v3(Handle* out, Handle affinities, int count, unsigned flags, int ordinal) {
  return create_context(out, ordinal, [&] { return real::cuCtxCreate_v3(out, affinities, count, flags, ordinal); });
}

Result cuCtxCreate_v4(Handle* out, Handle parameters, unsigned flags, int ordinal) {
  return create_context(out, ordinal, [&] { return real::cuCtxCreate_v4(out, parameters, flags, ordinal); });
}

Result cuCtxDestroy_v2(Handle context) {
  const Result result = real::cuCtxDestroy_v2(context);
  if (result == kSuccess) end_context(context);
  return result;
}

Result cuGreenCtxDestroy(Handle green) {
  if (Handle context = nullptr; real::cuCtxFromGreenCtx(&context, green) == kSuccess) forget_timing(context);
  return real::cuGreenCtxDestroy(green);
}

Result cuDevicePrimaryCtxRetain(Handle* out, int ordinal) {
  const Lock::Held held(primaries_lock);
  const auto retain = [&] { return real::cuDevicePrimaryCtxRetain(out, ordinal); };
  const Result result = is_active(ordinal) ? retain() : create_context(out, ordinal, retain);
  if (result == kSuccess) primaries.put(ordinal + 1, *out);
  return result;
}

Result cuDevicePrimaryCtxRelease(int ordinal) { return release_primary(ordinal, real::cuDevicePrimaryCtxRelease); }
Result cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return release_primary(ordinal, real::cuDevicePrimaryCtxRelease_v2);
}
Result cuDevicePrimaryCtxReset(int ordinal) { return release_primary(ordinal, real::cuDevicePrimaryCtxReset); }
Result cuDevicePrimaryCtxReset_v2(int ordinal) { return release_primary(ordinal, real::cuDevicePrimaryCtxReset_v2); }

}  // namespace davit::limit
