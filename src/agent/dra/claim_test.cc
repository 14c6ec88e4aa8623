#include <gmock/gmock.h>

#include "agent/dra/claim_config.h"
#include "agent/dra/claim_manager.h"
#include "agent/dra/claim_spec.h"
#include "agent/dra/dra_slices.h"
#include "agent/dra/gpu_ownership.h"
#include "base/state_file.h"
#include "base/yaml.h"
#include "testing/scratch.h"

namespace davit {
namespace {

using testing::ThrowsMessage;

constexpr uint64_t kGiB = uint64_t{1} << 30;

const DraCatalog kTestCatalog = {"node",
                                 {{"gpu-0", kGpuType, "GPU-a", "GPU-a", 80 * kGiB},
                                  {"gpu-1", kGpuType, "GPU-b", "GPU-b", 80 * kGiB},
                                  {"low", kMigType, "GPU-a", "", 40 * kGiB, true, 9, 0, 4},
                                  {"inner", kMigType, "GPU-a", "", 10 * kGiB, true, 19, 3, 1},
                                  {"high", kMigType, "GPU-a", "", 10 * kGiB, true, 19, 4, 1},
                                  {"gpu-2", kGpuType, "GPU-c", "GPU-c", 80 * kGiB}},
                                 {{"gpu-2", "Xid 79"}}};

/// Both are YAML lists. A config's parameters are under `p`.
Claim claim_with(const std::string& results, const std::string& configs = "[]", const std::string& uid = "u") {
  auto devices = parse_yaml(concat("{results: ", results, ", config: ", configs, "}"), "test");
  for (auto& result : devices["results"]) {
    result.update({{"driver", kDraDriver}, {"pool", "node"}, {"request", result.value("request", "r")}});
  }
  for (auto& config : devices["config"]) {
    auto parameters = config["p"];
    parameters.emplace("kind", "GpuConfig");
    parameters.emplace("apiVersion", parameters["kind"] == "GpuCaps" ? "davit.dev/v1" : "resource.nvidia.com/v1beta1");
    config["opaque"] = {{"driver", config.value("driver", kDraDriver)}, {"parameters", parameters}};
  }
  Json object;
  object["metadata"]["uid"] = uid;
  object["status"]["allocation"]["devices"] = devices;
  return read_claim({"ns", uid, uid}, object, kTestCatalog);
}

TEST(Claim, AClaimsConfigBeatsItsClasssAndALaterAnEarlier) {
  const auto claim = claim_with("[{device: gpu-0, request: a}, {device: gpu-1, request: b/big}]", R"([
      {source: FromClaim, p: {sharing: {strategy: TimeSlicing, timeSlicingConfig: {interval: Short}}}},
      {source: FromClaim, requests: [b], p: {sharing: {strategy: TimeSlicing, timeSlicingConfig: {interval: Long}}}},
      {source: FromClaim, requests: [b], p: {kind: MigDeviceConfig}},
      {source: FromClaim, driver: other.example.com, p: {kind: Theirs}},
      {source: FromClass, p: {sharing: {strategy: MPS}}}])");
  EXPECT_EQ(claim.devices[0].use.time_slice, "short");
  EXPECT_EQ(claim.devices[1].use.time_slice, "long");
  EXPECT_TRUE(mps_groups(claim).empty());
  EXPECT_EQ(prepared_devices(claim)[1].request, "b");
}

TEST(Claim, OneMpsDaemonServesAConfigsDevices) {
  const auto groups = mps_groups(claim_with("[{device: gpu-0}, {device: gpu-1}]", R"([{p: {sharing: {strategy: MPS,
      mpsConfig: {defaultPinnedDeviceMemoryLimit: 2Gi, defaultPerDevicePinnedMemoryLimit: {GPU-b: 1.5Gi}}}}}])"));
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_THAT(groups[0].memory_mib, testing::ElementsAre(2048, 1536));
}

TEST(Claim, AWrongConfigIsRefusedByItsField) {
  const std::pair<const char*, const char*> kCases[] = {
      {"p: {kind: GpuConfg}", "parameters.kind must be one of"},
      {"p: {apiVersion: v2}", "GpuConfig.apiVersion"},
      {"p: {shareing: {}}", "unknown key \"shareing\""},
      {"p: {sharing: {}}", "GpuConfig.sharing.strategy"},
      {"p: {sharing: {strategy: TimeSlicing, timeSlicingConfig: {interval: 5}}}", "timeSlicingConfig.interval"},
      {"p: {sharing: {strategy: TimeSlicing, mpsConfig: {}}}", "sharing.mpsConfig does not go"},
      {"p: {sharing: {strategy: MPS, mpsConfig: {defaultActiveThreadPercentage: 101}}}", "ThreadPercentage must be"},
      {"p: {sharing: {strategy: MPS, mpsConfig: {defaultPinnedDeviceMemoryLimit: 10GB}}}", "MemoryLimit must be"},
      {"p: {sharing: {strategy: MPS, mpsConfig: {defaultPerDevicePinnedMemoryLimit: {'1': 1Gi}}}}", "has \"1\""},
      {"p: {kind: GpuCaps, memory: 8000}", "GpuCaps.memory must be"},
      {"p: {kind: GpuCaps, memory: 81Gi}", "GpuCaps.memory is 82944Mi"},
      {"p: {kind: VfioDeviceConfig, iommu: {backendPolicy: Any}}", "iommu.backendPolicy"},
      {"requests: [r], p: {kind: MigDeviceConfig}", "is for the type mig"}};
  for (const auto& test : kCases) {
    EXPECT_THAT([&] { claim_with("[{device: gpu-0}]", concat("[{", test.first, "}]")); },
                ThrowsMessage<BadInput>(HasSubstr(test.second)));
  }
}

TEST(Claim, OnlyAMonitorOrOneThatToleratesItGetsAWithheldDevice) {
  EXPECT_THAT([] { claim_with("[{device: gpu-2}]"); }, ThrowsMessage<Error>(HasSubstr("Xid 79")));
  EXPECT_NO_THROW(claim_with("[{device: gpu-2, adminAccess: true}]"));
  EXPECT_NO_THROW(claim_with("[{device: gpu-2, tolerations: [{operator: Exists}]}]"));
}

TEST(Claim, ConflictsAreOfPlaceOrOfMemory) {
  const auto conflicts = [](const std::string& a, const std::string& b) {
    return !find_conflict(claim_with("[{" + a + "}]"), {{"v", claim_with("[{" + b + "}]", "[]", "v")}}).empty();
  };
  EXPECT_TRUE(conflicts("device: gpu-0", "device: gpu-0"));
  EXPECT_TRUE(conflicts("device: gpu-0", "device: high"));
  EXPECT_TRUE(conflicts("device: low", "device: inner"));
  EXPECT_FALSE(conflicts("device: low", "device: high"));
  EXPECT_FALSE(conflicts("device: gpu-0", "device: gpu-0, adminAccess: true"));
  const std::string share = "device: gpu-0, consumedCapacity: {memory: ";
  EXPECT_FALSE(conflicts(share + "40Gi}", share + "40Gi}"));
  EXPECT_TRUE(conflicts(share + "41Gi}", share + "40Gi}"));
}

TEST(Claim, ARecordReadsBackUnlessItIsDamagedOrLater) {
  const Scratch scratch;
  const auto path = under(scratch.path(), "u.json");
  write_claim_record(claim_with("[{device: gpu-0, consumedCapacity: {memory: 8Gi}}]"), path);
  EXPECT_EQ(read_claim_record(path).value().devices.at(0).use.cap_bytes, 8 * kGiB);
  EXPECT_FALSE(read_claim_record(scratch.write("u.json", scratch.read("u.json").substr(0, 50))));
  scratch.write("u.json", R"({"format":2})");
  EXPECT_THAT([&] { read_claim_record(path); }, ThrowsMessage<Error>(HasSubstr("later")));
}

TEST(Slices, KeepToTheLimitsOfEachVersion) {
  Listings listings;
  for (int channel = 0; channel < 100; ++channel) listings.push_back(list_imex_channel(channel));
  ClaimableGpu gpu{{}, 3, ClaimableGpu::Form::kOnDemand, true};
  for (int id = 0; id < 10; ++id) gpu.geometry.profiles.push_back({id, "1g.10gb+me", 1, 7, 1, {0, 1, 2, 3, 4, 5, 6}});
  for (auto& listing : list_gpu(gpu, {})) listings.push_back(listing);
  EXPECT_EQ(listings.at(101).device.name, "gpu-3-mig-1g10gb-me-0-6");
  const auto shape = [&](bool counters_apart) {
    std::string text;
    for (const auto& spec : pack_slices(Listings(listings), {.counters_apart = counters_apart}))
      text += concat(at(spec, {"devices"}).size(), spec.contains("sharedCounters") ? "c " : " ");
    return text;
  };
  EXPECT_EQ(shape(false), "64 36 71c ");
  EXPECT_EQ(shape(true), "64 36 0c 64 7 ");
}

TEST(GpuOwnership, AGpuMovesOnlyWhenItIsFreeAndStaysSo) {
  const Scratch scratch;
  const auto file = scratch.path("gpus.json");
  GpuOwnership ownership(file);
  std::optional<Users> holders;
  GpuOwnership::Facts facts{{{"a", true}}, {}, {}, true, false, true, {}};
  const auto stage_after = [&](int seconds) {
    facts.now += std::chrono::seconds(seconds);
    facts.holders = holders;
    ownership.reconcile(facts);
    return ownership.is_offered("a")      ? "dra"
           : !ownership.taken().empty()   ? "neither"
           : !ownership.awaited().empty() ? "awaited"
                                          : "plugin";
  };
  EXPECT_STREQ(stage_after(9), "plugin");
  holders = Users{{"a", "pod p"}};
  EXPECT_STREQ(stage_after(9), "awaited");
  holders = Users();
  EXPECT_STREQ(stage_after(9), "neither");
  holders = Users{{"a", "pod late"}};
  EXPECT_STREQ(stage_after(9), "awaited");
  holders = Users();
  EXPECT_STREQ(stage_after(9), "neither");
  EXPECT_STREQ(stage_after(9), "dra");
  EXPECT_TRUE(GpuOwnership(file).is_offered("a"));

  facts.wanted["a"] = false;
  facts.claimed = {{"a", "claim c"}};
  EXPECT_STREQ(stage_after(9), "neither");
  EXPECT_STREQ(stage_after(9), "neither");
  facts.claimed.clear();
  facts.is_published = false;
  EXPECT_STREQ(stage_after(9), "neither");
  facts.is_published = true;
  EXPECT_STREQ(stage_after(1), "neither");
  EXPECT_STREQ(stage_after(9), "plugin");
}

TEST(GpuOwnership, AClaimKeepsItsGpuThoughTheFileIsLostAndCannotBeWritten) {
  const Scratch scratch;
  scratch.write("state", "a file in the folder's place");
  GpuOwnership ownership(scratch.path("state/gpus.json"));
  GpuOwnership::Facts facts;
  facts.claimed = {{"GPU-a", "claim ns/c"}};
  EXPECT_TRUE(ownership.reconcile(facts));
  EXPECT_THAT(ownership.taken(), ElementsAre("GPU-a"));
  EXPECT_NE(ownership.problem(), "");
  remove_all(scratch.path("state"));
  EXPECT_FALSE(ownership.reconcile(facts));
  EXPECT_THAT(GpuOwnership(scratch.path("state/gpus.json")).taken(), ElementsAre("GPU-a"));
}

TEST(ClaimManager, TakesTheSpareOfADamagedRecordButNotOfALaterOne) {
  const Scratch scratch;
  const FaultFeed faults;
  const ClaimManager::Places places{scratch.path("claims"), scratch.path("cdi")};
  write_claim_record(claim_with("[{device: gpu-0}]"), backup_of("u.json", places.specs));
  for (const auto* damage : {"", "{", "[]", R"({"format":1,"claim":{"id":{"uid":"u"}}})"}) {
    scratch.write("claims/u.json", damage);
    EXPECT_EQ(ClaimManager(places, {}, faults, {}).claims().at("u").devices.at(0).device.gpu, "GPU-a");
  }
  scratch.write("claims/u.json", R"({"format":2})");
  const ClaimManager manager(places, {}, faults, {});
  EXPECT_TRUE(manager.has_unread());
  EXPECT_THAT(manager.problem(), HasSubstr("from a later davit"));
}

}  // namespace
}  // namespace davit
