#include "agent/exporter/request_budget.h"

#include "testing/scratch.h"

namespace davit {
namespace {

TEST(RequestBudget, AFloodIsHeldToItsRateAndCostsOthersNothing) {
  RequestBudget budget;
  auto now = RequestBudget::Clock::now();
  const auto admitted_of_flood = [&] {
    int admitted = 0;
    for (int i = 0; i < 3 * RequestBudget::kAtOnce; ++i) admitted += budget.admits("flood", now);
    return admitted;
  };
  EXPECT_EQ(admitted_of_flood(), RequestBudget::kAtOnce);
  for (size_t i = 0; i < 2 * RequestBudget::kMaxCallers; ++i) EXPECT_TRUE(budget.admits(concat(i), now));
  EXPECT_EQ(admitted_of_flood(), 0);
  now += std::chrono::seconds(1);
  EXPECT_EQ(admitted_of_flood(), RequestBudget::kEachSecond);
}

}  // namespace
}  // namespace davit
