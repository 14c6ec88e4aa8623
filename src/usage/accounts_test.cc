#include "usage/accounts.h"

#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

using namespace std::chrono_literals;

/// Pids 1 and 2 are pod a's, 3 is pod b's, and 4 the host's.
class AccountsTest : public ::testing::Test {
 protected:
  AccountsTest() {
    input_.host = std::make_shared<Host>(example_host());
    input_.allocations.emplace();
  }

  void hold(const std::string& pod, int gpu) {
    const auto& uuid = input_.host->gpus[gpu].uuid;
    input_.allocations->all.push_back({"ml", pod, "main", "nvidia.com/gpu", {}, uuid, uuid});
  }

  /// Five seconds on, with a new sample of GPU 0 if there is one.
  const DeviceUsage& advance(std::string_view usage = {}) {
    now_ += 5s;
    if (!usage.empty()) {
      auto sample = std::make_shared<GpuSample>(GpuSample{{}, parse_json(usage, "test").get<UsageSample>(), now_});
      sample->usage.lists_processes = true;
      samples_[input_.host->gpus[0].uuid] = sample;
    }
    snapshot_ = accounts_.update(
        input_, samples_, [&](int pid) { return processes_.contains(pid) ? &processes_[pid] : nullptr; }, now_);
    return snapshot_.gpus[0].devices[0];
  }

  std::string described() const { return to_text(describe_use(snapshot_, "host")); }

  std::map<int, GpuProcess> processes_ = {{1, {"python", {"kubernetes", "1", "ml", "a", "main"}}},
                                          {2, {"python", {"kubernetes", "1", "ml", "a", "main"}}},
                                          {3, {"python", {"kubernetes", "2", "ml", "b", "main"}}},
                                          {4, {"Xorg", {}}}};
  AccountsInput input_;
  Monitor::Samples samples_;
  Accounts accounts_;
  Accounts::Clock::time_point now_;
  Snapshot snapshot_;
};

constexpr const char* kSharedSample = R"({"readings": {"memory_used_bytes": 1000, "gpu_percent": 100},
  "processes": [{"pid": 1, "bytes": 100}, {"pid": 2, "bytes": 200}, {"pid": 3, "bytes": 400}, {"pid": 4, "bytes": 50},
                {"pid": 1, "bytes": 100}, {"pid": 99, "bytes": 25}],
  "activity": [[1, 40], [1, 60], [3, 25], [4, 10]]})";

TEST_F(AccountsTest, TenantsAndTheRestAddUpToTheDevice) {
  hold("a", 0);
  const auto& device = advance(kSharedSample);
  ASSERT_EQ(device.tenants.size(), 2);
  EXPECT_EQ(device.tenants[0].memory_bytes, 300);
  EXPECT_EQ(device.tenants[1].memory_bytes, 400);
  EXPECT_EQ(device.rest.memory_bytes, 300);
  EXPECT_EQ(device.tenants[0].utilization, 0.5);
  EXPECT_EQ(device.tenants[1].utilization, 0.25);
  EXPECT_EQ(device.rest.utilization, 0.25);
  EXPECT_TRUE(device.tenants[0].is_allocated);
  EXPECT_FALSE(device.tenants[1].is_allocated);
}

TEST_F(AccountsTest, PartsThatExceedTheWholeAreScaledDown) {
  const auto& device = advance(R"({"readings": {"memory_used_bytes": 100, "gpu_percent": 50},
    "processes": [{"pid": 1, "bytes": 150}, {"pid": 3, "bytes": 50}], "activity": [[1, 75], [3, 25]]})");
  EXPECT_EQ(device.tenants[0].memory_bytes, 75);
  EXPECT_EQ(device.tenants[0].utilization, 0.375);
  EXPECT_EQ(device.rest.memory_bytes, 0);
  EXPECT_EQ(device.rest.utilization, 0);
}

TEST_F(AccountsTest, WorkUnderMpsIsUnknownUnlessOneContainerDidIt) {
  const auto* usage =
      R"({"readings": {"gpu_percent": 80}, "activity": [], "processes": [{"pid": 1, "mps": true}, {"pid": 3, "mps": true}]})";
  const auto& device = advance(usage);
  EXPECT_EQ(device.tenants[0].utilization, std::nullopt);
  EXPECT_EQ(device.rest.utilization, 0.8);
  processes_.erase(3);
  EXPECT_EQ(advance(usage).tenants[0].utilization, 0.8);
}

TEST_F(AccountsTest, SecondsAreCountedForAsLongAsThePodLasts) {
  hold("a", 0);
  hold("idler", 0);
  hold("idler", 2);
  advance(kSharedSample);
  advance(kSharedSample);
  const auto& device = advance(kSharedSample);
  EXPECT_EQ(device.allocated_seconds, 10);
  EXPECT_EQ(device.used_seconds, 10);
  EXPECT_EQ(device.tenants[0].allocated_seconds, 5);
  EXPECT_EQ(device.tenants[0].used_seconds, 5);
  EXPECT_EQ(device.tenants[0].idle_seconds, 0);
  EXPECT_EQ(device.tenants[2].idle_seconds, 10);
  EXPECT_EQ(snapshot_.gpus[2].devices[0].tenants[0].own_index, 1);
  EXPECT_EQ(advance().used_seconds, 10);  // a sample counts once
  input_.allocations->all.resize(1);
  advance(kSharedSample);
  EXPECT_THAT(described(), Not(HasSubstr("idler")));
}

TEST_F(AccountsTest, ASilentGpuLosesItsReadingsAndKeepsItsTotals) {
  hold("a", 0);
  advance(kSharedSample);
  advance(kSharedSample);
  EXPECT_EQ(reading_of(snapshot_.gpus[0].readings, "gpu_percent"), 100);
  for (int turn = 0; turn < 4; ++turn) advance();
  EXPECT_TRUE(snapshot_.gpus[0].is_stale);
  EXPECT_TRUE(snapshot_.gpus[0].readings.empty());
  EXPECT_TRUE(snapshot_.gpus[0].devices[0].readings.empty());
  EXPECT_EQ(snapshot_.gpus[0].devices[0].tenants[0].memory_bytes, std::nullopt);
  EXPECT_EQ(advance(kSharedSample).used_seconds, 5);  // the gap is not guessed at
}

}  // namespace
}  // namespace davit
