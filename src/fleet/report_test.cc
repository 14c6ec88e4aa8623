#include "fleet/render.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(FleetHistory, IsPricedByModelAndStaysTextInASpreadsheetAndAPage) {
  FleetState fleet;
  fleet.time = 10000;
  fleet.nodes.push_back({std::make_shared<k8s::Node>()});
  fleet.nodes[0].history.rows = {{"ml", "a", "NVIDIA L4", {{"team", "=1+1,\"<b>"}}, 0, 7200, 7200, 1800, 3600},
                                 {"ml", "b", "NVIDIA L40S", {{"team", "vision"}}, 0, 3600, 3600}};
  const auto report = report_history(fleet, "team", 86400, Prices({"l4=0.5"}));
  EXPECT_EQ(fleet_csv(report),
            "label,held_hours,used_hours,idle_hours,unmeasured_hours,cost,idle_cost\r\n\"'=1+1,\"\"<b>\",2,0.5,1,0,1,0."
            "5\r\n\"vision\",1,0,0,0,,\r\n");
  EXPECT_TRUE(fleet_json(report)["total"]["cost"].is_null());
  EXPECT_THAT(fleet_html(report), Not(HasSubstr("<b>")));
  EXPECT_EQ(Prices({"A100=1", "A100 80GB=2"}).of("NVIDIA A100-SXM4-80GB"), 2);
  EXPECT_THAT(error_of([] { const Prices prices({"A100=$2"}); }), HasSubstr("is no price"));
}

TEST(NodeHistory, StaysWithinItsRowsAndKeepsEachNamespacesSum) {
  Gpu gpu;
  Snapshot snapshot;
  auto& use = snapshot.gpus.emplace_back();
  use.gpu = &gpu;
  auto& tenant = use.devices.emplace_back().tenants.emplace_back();
  tenant.is_allocated = true;
  UseHistory history;
  constexpr int kPods = 3 * UseHistory::kMaxRows;
  for (int i = 1; i <= kPods; ++i) {
    tenant.owner = {"kubernetes", {}, "ml", concat(i)};
    history.add(snapshot, {}, 600, int64_t{600} * i);
  }
  EXPECT_LE(history.rows.size(), UseHistory::kMaxRows);
  const auto held_since = [&](int64_t time) {
    double held = 0;
    for (const auto& row : Json(history).get<UseHistory>().since(time)) held += row.held;
    return held;
  };
  EXPECT_EQ(held_since(0), 600.0 * kPods);
  EXPECT_EQ(held_since(int64_t{600} * kPods - 900), 900);
}

}  // namespace
}  // namespace davit
