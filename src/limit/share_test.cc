#include "limit/share.h"

#include <deque>

namespace davit::limit {
namespace {

constexpr int64_t kSecond = 1000 * kMillisecond;

/// A tenant on a clock of its own, which waits for each of its kernels.
struct Tenant {
  explicit Tenant(unsigned cap) : percent(cap) {}

  void wait_for_turn(uint64_t kernel) {
    debt = share.pay(kernel, percent, next);
    clock = std::max(clock, next.load());
  }
  void run_until(int64_t end) {
    share.bill(debt, end - clock, end, percent, next);
    worked += end - clock;
    clock = end;
  }
  void run(uint64_t kernel, int64_t length) {
    wait_for_turn(kernel);
    run_until(clock + length);
  }

  unsigned percent;
  Share share;
  std::atomic<int64_t> next = 0;
  int64_t clock = 1000 * kSecond, worked = 0;
  uint64_t debt = 0;
};

/// A Share is never destroyed, so its memory stays within the leak checker's reach.
Tenant& new_tenant(unsigned percent) {
  static auto& tenants = *new std::deque<Tenant>;
  return tenants.emplace_back(percent);
}

TEST(LimitShare, ABusyTenantGetsItsShareHoweverOftenItsKernelsRepeat) {
  for (const unsigned percent : {5, 30, 60, 99}) {
    for (const uint64_t kernels : {1, 200, 1'000'000}) {
      auto& tenant = new_tenant(percent);
      auto run = [&, launch = uint64_t{0}]() mutable {
        for (int i = 0; i < 20'000; ++i, ++launch) tenant.run(2 + launch % kernels, kMillisecond * (1 + i % 7));
      };
      run();
      const auto [clock, worked] = std::pair(tenant.clock, tenant.worked);
      run();
      EXPECT_NEAR(100.0 * static_cast<double>(tenant.worked - worked) / static_cast<double>(tenant.clock - clock),
                  percent, 1)
          << kernels;
    }
  }
}

TEST(LimitShare, RanksThatWaitForEachOtherRecoverFromALateStep) {
  constexpr int64_t kWork = 10 * kMillisecond;
  for (const unsigned percent : {10, 30, 40, 50, 70}) {
    auto &one = new_tenant(percent), &other = new_tenant(percent);
    const int64_t fair = kWork * 100 / percent;
    int64_t took = 0;
    for (int step = 0; step < 200; ++step) {
      const auto start = one.clock;
      if (step == 50) other.clock += kSecond;
      for (auto* rank : {&one, &other}) {
        for (uint64_t kernel = 3; kernel < 13; ++kernel) rank->run(kernel, kWork / 10);
        rank->wait_for_turn(2);
      }
      const auto met = std::max(one.clock, other.clock);
      one.run_until(met);
      other.run_until(met);
      took = met - start;
      ASSERT_LT(took, 2 * kSecond) << percent << "% at step " << step;
    }
    EXPECT_LT(took, fair * 11 / 10) << percent << "%";
  }
}

TEST(LimitShare, IdleTimePaysDebtsButBuysOnlyABurst) {
  auto& tenant = new_tenant(20);
  tenant.run(2, kMillisecond);
  tenant.run(2, 4 * kSecond);
  const auto start = tenant.clock += 3600 * kSecond;
  tenant.run(3, kMillisecond);
  tenant.run(2, kMillisecond);
  EXPECT_EQ(tenant.clock, start + 2 * kMillisecond);
  for (int i = 0; i < 200; ++i) tenant.run(2, kMillisecond);
  EXPECT_GT(tenant.clock, start + 800 * kMillisecond);
}

}  // namespace
}  // namespace davit::limit
