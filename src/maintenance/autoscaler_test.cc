#include "base/yaml.h"
#include "maintenance/dispatch.h"
#include "testing/scratch.h"

namespace davit {
namespace {

MaintenanceConfig with_taint_keys() {
  return read_controller_config({{"data",
                                  {{"repair", "{enabled: true, taintKey: as.test/busy, startupTaintKey: as.test/new}"},
                                   {"driver", "{version: '570.1', installCommand: x}"}}}});
}

TEST(Autoscalers, ANodeIsGuardedUnderTheChosenTaintAndOnlyDavitsOwnGuardIsLifted) {
  const auto config = with_taint_keys();
  auto object = parse_yaml(R"({metadata: {name: a, annotations: {karpenter.sh/do-not-disrupt: "true"}},
      spec: {taints: [{key: theirs, effect: NoSchedule}]}, status: {conditions: [{type: Ready, status: "True"}]}})",
                           "node");
  const auto step = [&](Work need) {
    NodeReport report;
    report.driver = "550.1";
    report.need = need;
    object["metadata"]["annotations"][kReportAnnotation] = to_annotation(report);
    const auto node = read_maintenance_node(object, config.keys);
    object.merge_patch(marks_patch(node, next_move(node, {}, config, {}, 1000).marks));
  };
  const auto annotation = [&](const char* key) { return string_at(object, {"metadata", "annotations", key}); };
  step(Work::kReset);
  EXPECT_EQ(to_text(object["spec"]["taints"]),
            R"([{"key":"theirs","effect":"NoSchedule"},{"key":"as.test/busy","effect":"NoSchedule"}])");
  EXPECT_EQ(annotation(kAutoscalerGuards[1]), "true");
  step(Work::kNone);
  EXPECT_EQ(object["spec"]["taints"].size(), 1);
  EXPECT_EQ(annotation(kAutoscalerGuards[0]), "true");
  EXPECT_EQ(annotation(kAutoscalerGuards[1]), "");
}

TEST(Autoscalers, AHaltOutlastsItsNodeUntilAPersonOrAnotherVersionEndsIt) {
  auto config = with_taint_keys();
  const auto bad = config.pools[0].driver;
  MaintenanceNode node;
  node.name = "a";
  node.uid = "first";
  node.marks.record.halt = bad;
  const auto halts_with = [&](const MaintenanceNode& only) {
    Census census;
    census.add(only, 0);
    config.halts = read_halts(to_annotation(census.add_stored_halts(config))).value_or(Halts());
    return census.halts.contains(bad);
  };
  MaintenanceNode namesake;
  namesake.name = "a";
  namesake.uid = "second";
  EXPECT_TRUE(halts_with(node));
  EXPECT_TRUE(halts_with(namesake));
  EXPECT_TRUE(halts_with(namesake));
  const auto stored = config.halts;
  config.retries_halts = true;
  EXPECT_FALSE(halts_with(namesake));

  config.retries_halts = false;
  config.halts = stored;
  node.marks.record.halt = {};
  EXPECT_FALSE(halts_with(node)) << "after a retry on the node itself";
  config.halts = stored;
  config.pools[0].driver.version = "570.2";
  EXPECT_FALSE(halts_with(namesake));
}

}  // namespace
}  // namespace davit
