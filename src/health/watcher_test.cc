#include "health/watcher.h"

#include "health/checkup.h"
#include "health/kernel_log.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

/// A host whose driver is never asked.
struct Watching : testing::Test {
  Watching() {
    settings.host_root = scratch.path("host");
    settings.state_dir = scratch.path("state");
  }
  void turn() { watcher.reconcile(&host, false, Json::object(), settings); }
  std::string xid_record(size_t record, size_t xid) const {
    return concat("4,", record, ",999999999999999,-;NVRM: Xid (PCI:", host.gpus[0].pci_bus_id, "): ", xid, ", x\n");
  }

  Scratch scratch;
  Settings settings;
  Host host = example_host();
  Monitor monitor{[] {}};
  HealthWatcher watcher{monitor, [] {}, {}};
};

TEST_F(Watching, ADamagedLedgerIsMendedFromMemory) {
  scratch.write("host/dev/kmsg", xid_record(1, 48));
  turn();
  for (const auto* damage : {"", "{", R"({"format":1,"health":7})", R"({"format":2})"}) {
    scratch.write("state/health/verdicts.json", damage);
    turn();
    EXPECT_THAT(watcher.problem(), HasSubstr("is damaged"));
    turn();
    EXPECT_EQ(watcher.problem(), "");
    EXPECT_THAT(read_health(settings).verdicts, ElementsAre(testing::Field(&Verdict::signal, "xid-48")));
  }
  EXPECT_EQ(scratch.read("state/health/verdicts.json.format-2"), R"({"format":2})");
}

TEST_F(Watching, UnknownXidsDoNotFillTheLedger) {
  std::string log;
  for (size_t i = 0; i < 400; ++i) log += xid_record(i, 1000 + i);
  scratch.write("host/dev/kmsg", log + xid_record(400, 79));
  turn();
  EXPECT_EQ(watcher.report().verdicts.size(), 130);
  EXPECT_EQ(watcher.report().verdicts.back().signal, "xid-79");
}

TEST_F(Watching, AFloodOfOneXidHidesNoOther) {
  auto log = xid_record(0, 79);
  for (size_t i = 1; i < kMostXidLines + 500; ++i) log += xid_record(i, 13);
  scratch.write("host/dev/kmsg", log);
  const auto lines = KernelLog(settings).read();
  EXPECT_LE(lines.size(), kMostXidLines);
  EXPECT_EQ(lines.at(0).xid, 79);
  EXPECT_EQ(lines.back().record, kMostXidLines + 499);
}

TEST_F(Watching, AVerdictThatTheStateFolderCannotTakeIsStillSeenByOthers) {
  turn();
  remove_all(health_state_path(settings));
  scratch.write("state/health/verdicts.json/in-the-way", "");
  scratch.write("host/dev/kmsg", xid_record(1, 48));
  watcher.withdraw();
  turn();
  EXPECT_THAT(watcher.problem(), HasSubstr("not stored for the next boot"));
  EXPECT_EQ(read_health(settings).state_of(host.gpus[0]), "needs-reset");

  remove_all(health_state_path(settings));
  turn();
  turn();
  EXPECT_EQ(watcher.problem(), "");
  EXPECT_THAT(list_folder(volatile_health_folder(settings)), testing::IsEmpty());
  EXPECT_EQ(read_health(settings).state_of(host.gpus[0]), "needs-reset");
}

TEST_F(Watching, AFaultIsJudgedWhileAnotherHoldsTheLockAndOutlivesItsWrite) {
  scratch.write("host/dev/kmsg", xid_record(1, 48));
  {
    const Fd lock = lock_health_state(settings, std::chrono::seconds(1));
    turn();
    EXPECT_EQ(watcher.report().state_of(host.gpus[0]), "needs-reset");
    EXPECT_THAT(watcher.sights().at(host.gpus[0].uuid).why_unknown, HasSubstr("cannot store"));
    store_health_state({}, settings);
  }
  turn();
  EXPECT_EQ(read_health(settings).state_of(host.gpus[0]), "needs-reset");
}

TEST_F(Watching, WhatAnAgentLastKnewRunsOut) {
  const auto& gpu = host.gpus[0];
  EXPECT_FALSE(ask_watcher(host, settings));
  const auto state = [&] { return std::string(ask_watcher(host, settings).value_or(Checkup()).report.state_of(gpu)); };
  Beacon beacon;
  beacon.show({{gpu.uuid, {"", INT64_MAX / 1'000'000'000}}}, {}, settings);
  EXPECT_TRUE(ask_watcher(host, settings));
  EXPECT_EQ(state(), "healthy");
  beacon.show({{gpu.uuid, {"", 1}}}, {}, settings);
  EXPECT_EQ(state(), "unknown");
  beacon = {};
  EXPECT_FALSE(ask_watcher(host, settings));
}

TEST(HealthTimers, KeepTheirAgeWhenTheClockIsSet) {
  HealthState state;
  auto& history = state.gpus["GPU-a"];
  state.follow_clock(100'000, 500);
  history.episodes["thermal-throttle"] = {99'970, 0};
  history.failures = {99'000};
  state.follow_clock(10'010, 510);
  EXPECT_EQ(history.episodes["thermal-throttle"], (Episode{9'970, 0}));
  EXPECT_THAT(history.failures, ElementsAre(9'000));
  state.follow_clock(10'021, 520);  // two clocks' rounding
  EXPECT_THAT(history.failures, ElementsAre(9'000));

  state.enter_boot("first", 0);
  state.enter_boot("second", 0);
  state.follow_clock(5'000, 10);
  EXPECT_THAT(history.failures, ElementsAre(5'000));
}

}  // namespace
}  // namespace davit
