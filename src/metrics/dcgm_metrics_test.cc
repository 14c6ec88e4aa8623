#include "metrics/metrics.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"
#include "usage/batch_jobs.h"

namespace davit {
namespace {

using namespace std::chrono_literals;

struct DcgmMetrics : testing::Test {
  DcgmMetrics() {
    snapshot.host = std::make_shared<Host>(example_host());
    snapshot.health = health;
    auto& use = snapshot.gpus.emplace_back();
    use.gpu = &gpu();
    use.readings = {{"celsius", 40}, {"throttle_reasons", 0}};
    use.devices.emplace_back();
  }
  const Gpu& gpu() const { return snapshot.host->gpus[0]; }
  std::string scrape(const char* csv) {
    recent.update(snapshot, options.windows);
    Exposition out;
    write_dcgm_metrics(out, snapshot, parse_counters(csv, "c"), options);
    return out.take();
  }

  std::shared_ptr<HealthReport> health = std::make_shared<HealthReport>();
  Snapshot snapshot;
  RecentEvents recent;
  DcgmOptions options;
};

TEST_F(DcgmMetrics, XidsAreCountedWhileTheyAreInTheWindow) {
  health->xids[gpu().uuid][13] = 7;
  EXPECT_THAT(scrape("DCGM_EXP_XID_ERRORS_COUNT"), HasSubstr(R"(window_size_in_ms="300000"} 0)"));
  health->xids[gpu().uuid][13] = 9;
  EXPECT_THAT(scrape("DCGM_EXP_XID_ERRORS_COUNT"), HasSubstr(R"(xid="13"} 2)"));
  snapshot.made += 301s;
  EXPECT_THAT(scrape("DCGM_EXP_XID_ERRORS_COUNT"), HasSubstr(R"(window_size_in_ms="300000"} 0)"));
}

TEST_F(DcgmMetrics, AClockEventCountsOnceInHalfAMinute) {
  snapshot.gpus[0].readings["throttle_reasons"] = 0x44;
  for (int sample = 0; sample < 7; ++sample, snapshot.made += 5s) scrape("DCGM_EXP_CLOCK_EVENTS_COUNT");
  EXPECT_THAT(scrape("DCGM_EXP_CLOCK_EVENTS_COUNT"),
              testing::AllOf(HasSubstr(R"("power_cap"} 2)"), HasSubstr(R"("hw_thermal"} 2)")));
}

TEST_F(DcgmMetrics, AVerdictFailsItsPartAndUnknownHealthPassesNone) {
  health->verdicts.push_back({gpu().uuid, gpu().uuid, "remap-failed", Action::kPerson, {}, {}});
  EXPECT_THAT(scrape("DCGM_EXP_GPU_HEALTH_STATUS"),
              testing::AllOf(HasSubstr(R"(FAILURE",health_watch="MEM"} 20)"), HasSubstr(R"("ALL"} 20)"),
                             HasSubstr(R"("PCIE"} 0)")));
  health->verdicts.clear();
  health->unknown[gpu().uuid] = "it is silent";
  EXPECT_EQ(scrape("DCGM_EXP_GPU_HEALTH_STATUS"), "");
}

TEST_F(DcgmMetrics, APodsLabelsCannotForgeOrRepeatALabel) {
  auto& tenant = snapshot.gpus[0].devices[0].tenants.emplace_back();
  tenant.is_allocated = true;
  tenant.owner = {"kubernetes", {}, "ml", "job", "main"};
  options.pod_labels["ml/job"] = {
      {"a.b", "1"}, {"a/b", "2"}, {"namespace", "other"}, {"9", "x"}, {std::string(kPodUidKey), "u"}};
  EXPECT_THAT(scrape("DCGM_FI_DEV_GPU_TEMP"),
              HasSubstr(R"(pod="job",pod_uid="u",pod_label_9="x",a_b="1",pod_label_namespace="other"} 40)"));
}

TEST_F(DcgmMetrics, EachBatchJobGetsASeriesThatNoStrangerSees) {
  const Scratch folder;
  folder.write("0", "17\r\n18\"\n17\n");
  add_batch_jobs(snapshot, folder.path());
  const auto text = scrape("DCGM_FI_DEV_GPU_TEMP");
  EXPECT_EQ(std::ranges::count(text, '{'), 2);
  EXPECT_THAT(text, testing::AllOf(HasSubstr(R"(hpc_job="17"} 40)"), HasSubstr(R"(hpc_job="18\""} 40)")));
  EXPECT_THAT(without_tenants(snapshot).gpus[0].devices[0].jobs, testing::IsEmpty());
}

}  // namespace
}  // namespace davit
