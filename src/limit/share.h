#pragma once

// The arithmetic of the compute cap. Work that took t is followed by a rest of t * (1 / share - 1).
//
// The rest is not taken at once. A collective's kernel spins while it waits for its peer, so one rank's rest is billed
// to the other, and under a share of a half each rest would be longer than the last. So each kernel runs up a debt, and
// each of its launches pays the share's part of that. That part is the one at which the two ranks' debts are level
// again after one step.

#include <algorithm>
#include <atomic>

#include "limit/lock.h"
#include "limit/table.h"

namespace davit::limit {

/// The debts of one context. `next` is the moment, shared by the container's processes, before which none may launch.
class Share {
 public:
  /// How much of its share an idle tenant may save up.
  static constexpr int64_t kBurst = 100 * kMillisecond;
  /// The debt of all first launches, so that a program whose kernels never repeat pays too.
  static constexpr uint64_t kFirstLaunches = 1;

  /// Pays for a launch of `kernel`. Returns the debt that the launch is to be billed to.
  uint64_t pay(uint64_t kernel, unsigned percent, std::atomic<int64_t>& next) {
    if (debts_.size() >= kMaxKernels) pay_all(next);
    const auto key = debts_.find(kernel) ? kernel : kFirstLaunches;
    if (key != kernel) debts_.put(kernel, 0);
    if (auto* debt = debts_.find(key)) {
      const auto part = *debt * percent / 100;
      *debt -= part;
      total_ -= part;
      next += part;
    }
    return key;
  }

  /// For a launch that `took` that long, and had ended by `moment`.
  void bill(uint64_t key, int64_t took, int64_t moment, unsigned percent, std::atomic<int64_t>& next) {
    // Idle time covers the debts first, and what is left beyond a burst is lost.
    const auto earliest = moment - took - kBurst;
    if (total_ > kBurst && next + total_ <= earliest) pay_all(next);
    for (auto known = next.load(); !next.compare_exchange_weak(known, std::max(known, earliest - total_) + took);) {
    }
    const auto rest = took * 100 / percent - took;
    auto* debt = debts_.find(key);
    if (!debt && !(debt = debts_.put(key, 0))) return void(next += rest);
    *debt += rest;
    total_ += rest;
  }

 private:
  static constexpr size_t kMaxKernels = 16384;

  void pay_all(std::atomic<int64_t>& next) {
    next += std::exchange(total_, 0);
    debts_.remove_if([](uint64_t, int64_t) { return true; });
  }

  Table<int64_t> debts_;
  int64_t total_ = 0;
};

}  // namespace davit::limit
