#include "maintenance/drain.h"

#include "maintenance/dispatch.h"
#include "testing/scratch.h"

namespace davit {
namespace {

struct Draining : testing::Test {
  Draining() {
    config.repairs = true;
    node.ready = true;
    report.need = Work::kReset;
    report.gpus = {"GPU-a"};
  }
  void add_pod(const std::string& name, bool has_controller, const Json& empty_dir = {}) {
    Json object = {{"metadata", {{"name", name}, {"namespace", "ml"}, {"uid", name}}}};
    if (has_controller) object["metadata"]["ownerReferences"].push_back({{"kind", "Job"}, {"controller", true}});
    if (!empty_dir.is_null()) object["spec"]["volumes"].push_back({{"emptyDir", empty_dir}});
    pods.push_back(read_node_pod(object, "davit").value_or(NodePod()));
    report.pods.push_back("ml/" + name);
  }
  Move turn(int64_t now) {
    report.order = node.marks.record.order.value_or(WorkOrder()).id;
    node.report = report;
    Census census;
    census.add(node, now);
    auto move = next_move(node, needs_pods(node, config) ? pods : NodePods(), config, census, now);
    node.marks = move.marks;
    return move;
  }

  MaintenanceConfig config;
  MaintenanceNode node;
  NodeReport report;
  NodePods pods;
};

TEST_F(Draining, EvictsNothingWhileAPodWouldLoseSomethingForGood) {
  add_pod("job", true, {{"medium", "Memory"}});
  add_pod("bare", false);
  add_pod("scratch", true, Json::object());
  turn(1000);
  for (const int64_t now : {1001, 2000, 3000}) {
    const auto move = turn(now);
    EXPECT_THAT(move.news.message, HasSubstr("waits for ml/bare (no controller) and ml/scratch (data in an emptyDir)"));
    EXPECT_TRUE(move.evictions.empty() && move.notices.empty());
  }
  config.evicts_bare_pods = true;
  EXPECT_THAT(turn(3001).news.message, HasSubstr("waits for ml/scratch"));
  config.evicts_empty_dir = true;
  EXPECT_EQ(turn(3002).notices.size(), 3);
  turn(3400);
  EXPECT_EQ(turn(3401).evictions.size(), 3);
}

TEST_F(Draining, GivesTheNodeBackIfSuchAPodStays) {
  add_pod("bare", false);
  turn(1000);
  EXPECT_EQ(turn(1000 + config.drain_timeout).news.reason, "RepairPostponed");
  EXPECT_FALSE(node.marks.tainted);
}

TEST_F(Draining, ANoticeDoesNotGrowWhenTheClockIsSetBack) {
  add_pod("job", true);
  turn(100'000);
  turn(100'000);
  turn(1000);
  EXPECT_EQ(node.marks.record.order.value_or(WorkOrder()).evict_at, 1000 + config.notice);
}

TEST_F(Draining, ADryRunShowsEveryPodAndEachRebootThatMayFollow) {
  config.dry_run = true;
  for (int i = 0; i < 20; ++i) add_pod(concat("job", i), true);
  report.pods = {"ml/job0"};
  report.monitors = {"ml/job1"};
  EXPECT_THAT(turn(1).news.message, testing::EndsWith("it would taint the node; it would evict ml/job0, ml/job1"));
  report.can_reboot = true;
  EXPECT_THAT(turn(1).news.message, AllOf(HasSubstr("if the reset fails"), HasSubstr("cordon"), HasSubstr("ml/job19")));
  report = {};
  report.unmet = "GPU-a (lost)";
  const auto news = turn(1).news;
  EXPECT_EQ(news.reason, "RepairDryRun");
  EXPECT_THAT(news.message, AllOf(HasSubstr("GPU-a (lost) needs a reboot"), HasSubstr("ml/job19")));
  EXPECT_FALSE(node.marks.tainted);
}

}  // namespace
}  // namespace davit
