#include "health/watcher.h"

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
  HealthWatcher watcher{monitor, [] {}};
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

}  // namespace
}  // namespace davit
