// The compute cap. Events time each launch on the GPU, and share.h turns those times into rests.

#include <algorithm>

#include "limit/charges.h"
#include "limit/lock.h"
#include "limit/share.h"

namespace davit::limit {
namespace {

/// How much work may be queued before it is billed.
constexpr int64_t kMaxQueued = 10 * kMillisecond;
/// A kernel may be waiting for the very launch that waits for it. No launch is awaited or billed for longer.
constexpr int64_t kLongestWait = 5000 * kMillisecond;
constexpr unsigned kMaxInFlight = 64;
constexpr unsigned kMaxContexts = 64;

/// The launches of one context that are not yet billed.
struct Timing {
  std::atomic<Handle> context;
  Lock lock;
  struct Launch {
    Handle start, end;
    uint64_t debt;
  } ring[kMaxInFlight];
  unsigned oldest, count;
  int64_t typical;  ///< of late; 0 before the first is known
  Share share;

  /// Unless `wait`, only if it has ended.
  bool bill_oldest(const Account& account, bool wait) {
    const auto& launch = ring[oldest];
    int64_t waited = 0;
    for (const auto start = now(); waited < kLongestWait && real::cuEventQuery(launch.end) == kNotReady;
         waited = now() - start) {
      if (!wait) return false;
      nap(std::min(waited / 8 + 10'000, kMillisecond));
    }
    float milliseconds = 0;
    const bool has_ended = real::cuEventElapsedTime(&milliseconds, launch.start, launch.end) == kSuccess;
    const auto took = has_ended ? static_cast<int64_t>(static_cast<double>(milliseconds) * kMillisecond) : waited;
    typical = std::max<int64_t>({has_ended ? took : 0, typical - typical / 8, 1});
    share.bill(launch.debt, std::min(took, kLongestWait), now(), account.compute_cap, account.entry->next_launch);
    oldest = (oldest + 1) % kMaxInFlight;
    --count;
    return true;
  }

  /// Returns the debt that the launch is billed to.
  uint64_t wait_for_turn(const Account& account, Handle kernel) {
    const RelaxedCapture relaxed;
    while (count > 0 && bill_oldest(account, count == kMaxInFlight || typical == 0 || count * typical > kMaxQueued)) {
    }
    auto& next = account.entry->next_launch;
    const auto debt = share.pay(key_of(kernel), account.compute_cap, next);
    for (int64_t wait = 0; (wait = next - now()) > 0;) nap(wait);
    return debt;
  }
};

Lock timings_lock;
Timing timings[kMaxContexts];

Timing* timing_of(Handle context) {
  const auto find = [](Handle wanted) {
    auto* found = std::ranges::find_if(timings, [&](const Timing& timing) { return timing.context == wanted; });
    return found == std::end(timings) ? nullptr : found;
  };
  if (auto* known = find(context)) return known;
  const Lock::Held held(timings_lock);
  auto* timing = find(context) ? find(context) : find(nullptr);
  if (timing) timing->context = context;
  return timing;
}

template <typename Launch>
Result launch_in_turn(Handle stream, Handle kernel, const Launch& launch) {
  const auto* account = current_account();
  Handle context = nullptr;
  if (!account || !account->compute_cap || !account->entry || real::cuCtxGetCurrent(&context) != kSuccess ||
      is_capturing(stream)) {
    return launch();
  }
  auto* timing = timing_of(context);
  if (!timing) return kOutOfMemory;
  const Lock::Held held(timing->lock);
  const auto billed_to = timing->wait_for_turn(*account, kernel);
  auto& [start, end, debt] = timing->ring[(timing->oldest + timing->count) % kMaxInFlight];
  debt = billed_to;
  if (!start) real::cuEventCreate(&start, 0);
  if (!end) real::cuEventCreate(&end, 0);
  const bool timed = real::cuEventRecord(start, stream) == kSuccess;
  const Result result = launch();
  if (timed && result == kSuccess && real::cuEventRecord(end, stream) == kSuccess) ++timing->count;
  return result;
}

template <typename Function, typename... Arguments>
[[gnu::noinline]] Result launch_with_care(Handle stream, Handle kernel, Function& function, Arguments... arguments) {
  const auto launch = [&] { return function(arguments...); };
  return has_compute_cap() ? launch_in_turn(stream, kernel, launch) : launch();
}

/// With no compute cap this is two loads and a jump.
template <typename Function, typename... Arguments>
[[gnu::always_inline]] inline Result paced(Handle stream, Handle kernel, Function& function, Arguments... arguments) {
  auto* known = reinterpret_cast<Result (*)(Arguments...)>(function.address.load(std::memory_order_relaxed));
  if (known && caps_state.load(std::memory_order_relaxed) == Caps::kOfMemory) return known(arguments...);
  return launch_with_care(stream, kernel, function, arguments...);
}

}  // namespace

void forget_timing(Handle context) {
  for (auto& timing : timings) {
    if (timing.context != context) continue;
    const Lock::Held held(timing.lock);
    std::ranges::fill(timing.ring, Timing::Launch{});
    timing.oldest = timing.count = 0;
    timing.typical = 0;
    timing.context = nullptr;
  }
}

#define GRID_PARAMETERS unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz, unsigned shared
#define GRID gx, gy, gz, bx, by, bz, shared

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_LAUNCHES(suffix, meant)                                                                             \
  Result cuLaunchKernel##suffix(Handle kernel, GRID_PARAMETERS, Handle stream, void** arguments, void** extra) {   \
    return paced(meant(stream), kernel, real::cuLaunchKernel##suffix, kernel, GRID, stream, arguments, extra);     \
  }                                                                                                                \
  Result cuLaunchCooperativeKernel##suffix(Handle kernel, GRID_PARAMETERS, Handle stream, void** arguments) {      \
    return paced(meant(stream), kernel, real::cuLaunchCooperativeKernel##suffix, kernel, GRID, stream, arguments); \
  }                                                                                                                \
  Result cuLaunchKernelEx##suffix(const LaunchConfig* config, Handle kernel, void** arguments, void** extra) {     \
    return paced(meant(config ? config->stream : nullptr), kernel, real::cuLaunchKernelEx##suffix, config, kernel, \
                 arguments, extra);                                                                                \
  }                                                                                                                \
  Result cuGraphLaunch##suffix(Handle graph, Handle stream) {                                                      \
    return paced(meant(stream), graph, real::cuGraphLaunch##suffix, graph, stream);                                \
  }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_LAUNCHES(, )
DEFINE_LAUNCHES(_ptsz, per_thread)

}  // namespace davit::limit
