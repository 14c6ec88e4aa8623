#include <sys/resource.h>

#include <random>

#include "agent/fake_cluster.h"
#include "base/process.h"
#include "base/state_file.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

constexpr const char* kSliced = "sharing: {timeSlicing: {replicas: 2}}";
constexpr const char* kCapped = "sharing: {memoryCaps: {enabled: true, tenantsPerGPU: 2}}";
constexpr const char* kAllToDra = "davit: {dra: {enabled: true, migOnDemand: false, consumableMemory: false}}";
constexpr const char* kOneToDra =
    "davit: {dra: {enabled: true, devices: [0], migOnDemand: false, consumableMemory: false}}";

struct WholeAgent : testing::Test {
  Scratch scratch;
  FakeCluster cluster{scratch.path(), example_host()};

  testing::AssertionResult announces(const std::string& reason, const std::string& text) {
    return cluster.eventually([&] { return cluster.has_event(reason, text); });
  }
};

TEST_F(WholeAgent, AnInitContainerKeepsItsGpusFromAnotherMode) {
  ASSERT_TRUE(cluster.comes_to_offer("3+0"));
  ASSERT_TRUE(cluster.add_pod(1, 2, true));
  cluster.configure(kSliced);
  EXPECT_TRUE(cluster.comes_to_offer("2+4"));
  EXPECT_TRUE(announces("SharingWaits", "takes no new pod while pod ml/" + FakeCluster::pod_name(1)));
  cluster.end_pod(1);
  EXPECT_TRUE(cluster.comes_to_offer("6+0"));
}

TEST_F(WholeAgent, APodThatARestartedKubeletHasNotHeardOfKeepsItsGpu) {
  ASSERT_TRUE(cluster.comes_to_offer("3+0"));
  ASSERT_TRUE(cluster.add_pod(1, 1));
  cluster.kubelet.set_listing(FakeNode::Listing::kOnlyStaticPods);
  cluster.configure(kSliced);
  EXPECT_TRUE(cluster.comes_to_offer("4+2"));
}

TEST_F(WholeAgent, WhileHoldersAreUnknownNoGpuChangesItsModeOrOwner) {
  ASSERT_TRUE(cluster.comes_to_offer("3+0"));
  ASSERT_TRUE(cluster.add_pod(1, 1));
  cluster.kubelet.set_listing(FakeNode::Listing::kFails);
  cluster.configure(concat(kSliced, "\n", kAllToDra));
  ASSERT_TRUE(announces("AllocationsUnknown", "gives no list of pods: not now"));
  EXPECT_EQ(cluster.offered(), "3+0");
  EXPECT_THAT(cluster.claimable(), IsEmpty());

  // A new agent knows no earlier mode, and goes by the checkpoint.
  cluster.start_agent();
  EXPECT_TRUE(cluster.comes_to_offer("4+2"));
  cluster.kubelet.set_listing(FakeNode::Listing::kAllPods);
  EXPECT_TRUE(cluster.eventually([&] { return cluster.claimable().size() == 2 && cluster.offered() == "0+2"; }));
}

TEST_F(WholeAgent, AFaultReachesTheKubeletWithNoTurnOfTheLoopAndNoApiServer) {
  cluster.configure(kCapped);
  ASSERT_TRUE(cluster.comes_to_offer("6+0"));
  ASSERT_TRUE(cluster.add_pod(1, 1));
  ASSERT_TRUE(cluster.add_pod(2, 1));
  ASSERT_EQ(cluster.kubelet.start(FakeCluster::pod_name(1)), "");
  cluster.end_pod(1);
  cluster.api.freeze();
  cluster.step();
  for (const size_t gpu : {0, 1, 2}) cluster.set_fault(gpu, true);
  EXPECT_TRUE(cluster.eventually([&] { return cluster.offered() == "0+6"; }, false));
  cluster.api.thaw();
  EXPECT_NE(cluster.kubelet.start(FakeCluster::pod_name(2)), "");
}

TEST_F(WholeAgent, ARefusedRegistrationStopsNothingElse) {
  cluster.kubelet.refuse_registration("nvidia.com/gpu");
  cluster.configure(kOneToDra);
  cluster.set_fault(1, true);
  EXPECT_TRUE(announces("AgentFailed", "the kubelet did not register nvidia.com/gpu"));
  EXPECT_TRUE(cluster.eventually([&] {
    const auto node = cluster.api.find(FakeCluster::kNodePath);
    return cluster.claimable().size() == 1 && has_substring(to_text(at(node, {"status"})), "GPUNeedsReset");
  }));
  EXPECT_FALSE(cluster.status.ready);
}

TEST_F(WholeAgent, ARepairNamesAPodWhoseInitContainerHasTheGpu) {
  cluster.configure("davit: {repair: {enabled: true, rebootCommand: [/bin/false]}}");
  ASSERT_TRUE(cluster.comes_to_offer("3+0"));
  ASSERT_TRUE(cluster.add_pod(1, 1, true));
  cluster.set_fault(0, true);
  EXPECT_TRUE(cluster.eventually([&] {
    const auto node = cluster.api.find(FakeCluster::kNodePath);
    return has_substring(to_text(at(node, {"metadata", "annotations"})), "ml/" + FakeCluster::pod_name(1));
  }));
}

TEST_F(WholeAgent, AHandoverTakesBackTheOffersAndTheLabels) {
  const auto has_labels = [&] {
    return at(cluster.api.find(FakeCluster::kNodePath), {"metadata", "labels"}).contains("nvidia.com/gpu.count");
  };
  for (const auto* is_others : {"false", "true", "false"}) {
    cluster.api.call("PATCH", FakeCluster::kNodePath,
                     {{"metadata", {{"labels", {{"nvidia.com/gpu.deploy.device-plugin", is_others}}}}}});
    const bool serves = is_others[0] == 'f';
    EXPECT_TRUE(
        cluster.eventually([&] { return cluster.offered() == (serves ? "3+0" : "0+0") && has_labels() == serves; }));
  }
}

TEST(StateFile, APassingReadErrorIsNotALostFile) {
  const Scratch scratch;
  const auto path = scratch.write("state", R"({"format":1})");
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{0, limit.rlim_max};
  bool is_error = false;
  ::setrlimit(RLIMIT_NOFILE, &none);
  try {
    StateFile<Json>(path, 1).read();
  } catch (...) {
    is_error = true;
  }
  ::setrlimit(RLIMIT_NOFILE, &limit);
  EXPECT_TRUE(is_error);
  EXPECT_TRUE(StateFile<Json>(path, 1).read());
}

/// Random events on a node, with a model of who has which GPU.
class RandomHistory {
 public:
  RandomHistory(FakeCluster& cluster, unsigned seed) : cluster_(cluster), random_(seed) {}

  void next() {
    const auto event = below(100);
    if (event < 30) return add_pod();
    if (event < 42) return add_claim();
    if (event < 58) return end_one();
    if (event < 68) return configure(std::array{"version: v1", kSliced, kCapped, kOneToDra, kAllToDra}[below(5)]);
    if (event < 72) return cluster_.set_fault(below(3), below(3) == 0);
    if (event < 75) return cluster_.start_agent();
    if (event < 77) return cluster_.kubelet.restart();
    if (event < 82)
      return cluster_.kubelet.set_listing(std::array{FakeNode::Listing::kFails, FakeNode::Listing::kOnlyStaticPods,
                                                     FakeNode::Listing::kAllPods,
                                                     FakeNode::Listing::kAllPods}[below(4)]);
    if (event < 84) return below(4) == 0 ? cluster_.api.go_down() : cluster_.api.thaw();
    // The agent's own threads publish slices and ask about pods meanwhile.
    for (auto turns = below(12); turns-- > 0; std::this_thread::sleep_for(std::chrono::milliseconds(5)))
      cluster_.step();
  }

  /// Ends every pod, fault and outage.
  void recover() {
    cluster_.api.thaw();
    cluster_.kubelet.set_listing(FakeNode::Listing::kAllPods);
    for (const size_t gpu : {0, 1, 2}) cluster_.set_fault(gpu, false);
    while (!holders_.empty()) end_one();
  }

  std::map<std::string, int> grants;  ///< by kind

 private:
  struct Holder {
    std::string kind;
    Strings gpus;
  };

  size_t below(size_t limit) { return random_() % limit; }

  void configure(const char* yaml) {
    cluster_.configure(yaml);
    cluster_.step();
  }

  void grant(const std::string& kind, const std::string& gpu) {
    for (const auto& [number, other] : holders_) {
      const bool is_shared = other.kind == kind && (kind == "sliced" || kind == "capped");
      EXPECT_TRUE(!contains(other.gpus, gpu) || is_shared)
          << gpu << " went to " << kind << " " << count_ << " and " << other.kind << " " << number;
    }
    holders_[count_].kind = kind;
    holders_[count_].gpus.push_back(gpu);
    ++grants[kind];
  }

  void add_pod() {
    const auto* pod = cluster_.add_pod(++count_, 1 + below(4) / 3, below(3) == 0, below(6));
    if (!pod) return;
    holders_[count_] = {};
    const auto token = pod->env.find("DAVIT_TENANT");
    if (token == pod->env.end()) {
      for (const auto& id : pod->ids) grant(has_substring(id, "::") ? "sliced" : "whole", cut(id, "::").first);
      return;
    }
    cluster_.kubelet.start(pod->name);
    const auto spec = read_value(cluster_.path(concat("cdi/davit-tenant-", token->second, ".json")));
    for (const auto& gpu : cluster_.host->gpus) {
      if (has_substring(spec, concat("\"/dev/nvidia", gpu.minor.value_or(-1), "\""))) grant("capped", gpu.uuid);
    }
  }

  /// For any GPU, as a scheduler that has an old slice might.
  void add_claim() {
    const auto& gpu = cluster_.host->gpus[below(3)];
    const auto is_claimed = [&](const auto& one) {
      return one.second.kind == "claim" && contains(one.second.gpus, gpu.uuid);
    };
    if (std::ranges::any_of(holders_, is_claimed)) return;
    if (cluster_.add_claim(++count_, concat("gpu-", gpu.minor.value_or(-1))).empty()) return grant("claim", gpu.uuid);
    cluster_.end_claim(count_);
  }

  void end_one() {
    if (holders_.empty()) return;
    const auto ended = holders_.extract(std::next(holders_.begin(), static_cast<long>(below(holders_.size()))));
    ended.mapped().kind == "claim" ? cluster_.end_claim(ended.key()) : cluster_.end_pod(ended.key());
  }

  FakeCluster& cluster_;
  std::mt19937 random_;
  std::map<int, Holder> holders_;
  int count_ = 0;
};

// AGENT_SEEDS=1000 tries more.
TEST(WholeAgentProperty, NoGpuIsEverGivenTwiceOrLost) {
  std::map<std::string, int> grants;
  const auto seeds = parse_number<unsigned>(environment("AGENT_SEEDS")).value_or(4);
  // Which grants a seed gets depends on the agent's threads too, so more are tried until each kind was seen.
  for (unsigned seed = 1; (seed <= seeds || (grants.size() < 4 && seed <= 40)) && !HasFailure(); ++seed) {
    SCOPED_TRACE(concat("seed ", seed));
    const Scratch scratch;
    FakeCluster cluster(scratch.path(), example_host());
    RandomHistory history(cluster, seed);
    cluster.configure(std::array{kAllToDra, kSliced, kCapped, "version: v1"}[seed % 4]);
    ASSERT_TRUE(cluster.eventually([&] { return cluster.status.ready; }));
    for (int event = 0; event < 150; ++event) history.next();
    history.recover();
    // A new agent has no backoff left from the outages.
    cluster.start_agent();
    cluster.configure(kOneToDra);
    EXPECT_TRUE(
        cluster.eventually([&] { return cluster.offered() == "2+0" && cluster.claimable() == Strings{"gpu-2"}; }));
    for (const auto& [kind, count] : history.grants) grants[kind] += count;
  }
  EXPECT_THAT(grants, ElementsAre(testing::Key("capped"), testing::Key("claim"), testing::Key("sliced"),
                                  testing::Key("whole")));
}

}  // namespace
}  // namespace davit
