#include "maintenance/idle.h"

#include "base/yaml.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(IdlePolicy, TakesAGpuBackOnlyAfterANoticeAndAFreshReport) {
  using enum IdleMove::Kind;
  const IdlePolicy policy{100, 50};
  IdlePod pod{.pod = {}, .started = 1};
  MaintenanceConfig repair;
  const auto move = [&](std::optional<int64_t> idle, int64_t heard, int64_t now) {
    return next_idle_move(pod, &policy, idle, heard, repair, now).kind;
  };
  EXPECT_EQ(move(99, 1000, 1000), kNone);
  EXPECT_EQ(move(9999, 0, 1000), kNone);
  EXPECT_EQ(move(9999, 90, 90), kNone) << "an earlier pod of that name was idle";
  EXPECT_EQ(move(9999, 1000, 1000), kNotice);
  pod.notice_until = 1050;
  EXPECT_EQ(move(9999, 1049, 1060), kNone) << "the agent has said nothing since the deadline";
  EXPECT_EQ(move(9999, 1050, 2000), kNone) << "the agent may have died";
  EXPECT_EQ(move(149, 1050, 1050), kNone);
  EXPECT_EQ(move(150, 1050, 1050), kTakeBack);
  EXPECT_EQ(move({}, 1050, 1050), kWithdraw);
  repair.paused = true;
  EXPECT_EQ(move(150, 1050, 1050), kWithdraw);
  repair.paused = false;
  pod.notice_until.reset();
  pod.pod.has_local_data = true;
  EXPECT_EQ(move(150, 1050, 1050), kKeep);
  pod.is_exempt = true;
  EXPECT_EQ(move(150, 1050, 1050), kNone);
}

TEST(IdlePolicy, IsReadForEachNamespace) {
  const auto read = [](const char* text) { return read_idle_config({parse_yaml(text, "idle"), "idle"}); };
  const auto config = read("namespaces: {ml: {after: 2h, action: scale}, '*': {after: 1h, dryRun: true}}");
  EXPECT_TRUE(config.policy_of("ml")->scales && !config.policy_of("ml")->dry_run && config.policy_of("other")->dry_run);
  EXPECT_THAT(error_of([&] { read("namespaces: {ml: {notice: 1h}}"); }), HasSubstr("after"));
  EXPECT_THAT(read_idle_report(R"({"format": 2, "pods": {"a/b": 5}})"), IsEmpty());
}

}  // namespace
}  // namespace davit
