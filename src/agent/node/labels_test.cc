#include "agent/node/labels.h"

#include "agent/node/node_patch.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

using namespace std::string_literals;

std::string lines(const Host& host, const std::string& yaml, const std::string& stem, const Machine& machine = {}) {
  Strings found;
  for (const auto& [name, value] : make_labels(host, machine, read_config(yaml, "f", {}))) {
    if (name.starts_with(stem)) found.push_back(concat(name.substr(stem.size()), "=", value));
  }
  return join(found, " ");
}

Host two_a100_and_a_t4() {
  auto host = example_host();
  host.driver.version = "535.104.05";
  for (auto& gpu : host.gpus) {
    gpu.name = gpu.index < 2 ? "NVIDIA A100 (80GB)" : "Tesla T4";
    gpu.compute_capability = gpu.index < 2 ? "8.0" : "7.5";
    gpu.memory_bytes = uint64_t{gpu.index < 2 ? 81920U : 15360U} << 20;
    for (auto& mig : gpu.mig_devices) {
      mig.profile = "1g.10gb";
      mig.memory_bytes = uint64_t{9728} << 20;
      mig.attributes = {{"engines.copy", 1}};
    }
  }
  return host;
}

TEST(Labels, AreTheIncumbents) {
  auto host = two_a100_and_a_t4();
  host.gpus[0].clique = "c0ffee.7";
  host.gpus[0].mig_enabled = false;
  const Machine machine{"Super Server (R2)", {{host.gpus[0].pci_bus_id, "0x030200"}}, {}};
  EXPECT_EQ(lines(host, "davit: {excludeGPUs: [1, 2]}", "nvidia.com/", machine),
            "cuda.driver-version.full=535.104.05 cuda.driver-version.major=535 cuda.driver-version.minor=104 "
            "cuda.driver-version.revision=05 cuda.driver.major=535 cuda.driver.minor=104 cuda.driver.rev=05 "
            "cuda.runtime-version.full=12.2 cuda.runtime-version.major=12 cuda.runtime-version.minor=2 "
            "cuda.runtime.major=12 cuda.runtime.minor=2 gpu.clique=c0ffee.7 gpu.compute.major=8 gpu.compute.minor=0 "
            "gpu.count=1 gpu.family=ampere gpu.machine=Super-Server-R2 gpu.memory=81920 gpu.mode=compute "
            "gpu.product=NVIDIA-A100-80GB gpu.replicas=1 gpu.sharing-strategy=none mig.capable=true "
            "mps.capable=false vgpu.present=false");
  EXPECT_EQ(lines({}, "", ""), "");
}

TEST(Labels, OfAMixedNodeStateTheLeast) {
  const auto host = two_a100_and_a_t4();
  EXPECT_EQ(lines(host, "", "davit.dev/"), "compute-capability=75 cuda-version=12020 memory-gib=15 memory-mib=15360");
  EXPECT_EQ(lines(host, "flags: {migStrategy: mixed}", "davit.dev/memory-"), "gib=9 mib=9728");
  EXPECT_EQ(lines(host, "", "nvidia.com/gpu.product"), "=Tesla-T4");
}

TEST(Labels, DescribeMig) {
  const auto host = two_a100_and_a_t4();
  EXPECT_EQ(lines(host, "flags: {migStrategy: mixed}", "nvidia.com/mig-1g.10gb."),
            "count=2 engines.copy=1 memory=9728 product=NVIDIA-A100-80GB-MIG-1g.10gb replicas=1 sharing-strategy=none");
  EXPECT_THAT(lines(host, "flags: {migStrategy: single}", "nvidia.com/gpu."), HasSubstr("A100-80GB-MIG-INVALID"));
  EXPECT_THAT(lines(host, "{flags: {migStrategy: single}, davit: {excludeGPUs: [0, 2]}}", "nvidia.com/gpu."),
              HasSubstr("count=2 engines.copy=1 family=ampere"));
}

TEST(Labels, AreAlwaysValidValues) {
  EXPECT_EQ(label_text(" _To be\n filled (O.E.M.)"), "To-be-filled-O.E.M");
  EXPECT_EQ(label_text(std::string(62, 'a') + " b"), std::string(62, 'a'));
  EXPECT_EQ(label_text("..."), "");
}

TEST(Vgpu, IsReadFromTheVendorCapabilityWhateverItHolds) {
  std::string space(256, '\0');
  space[0x34] = 0x40;
  space.replace(0x40, 2, "\x01\x60");
  space.replace(0x60, 30, "\x09\x00\x1eVF\x07\x03x\x00\x16"s + "550.54\0\0\0\0r550_00\0\0\0"s);
  EXPECT_EQ(read_vgpu(space).value_or(Machine::Vgpu()).host_version, "550.54");
  EXPECT_EQ(read_vgpu(space).value_or(Machine::Vgpu()).host_branch, "r550_00");
  EXPECT_EQ(read_vgpu(space.substr(0, 0x6c)).value_or(Machine::Vgpu{"x", ""}).host_version, "");
  space[0x41] = 0x40;
  EXPECT_FALSE(read_vgpu(space));
}

TEST(NodePatch, ChangesOnlyDavitsOwnLabelsAndSettles) {
  auto node = Json::parse(R"({"metadata": {"resourceVersion": "7",
      "labels": {"nvidia.com/stale": "1", "nvidia.com/theirs": "1", "nvidia.com/nfd": "1", "zone": "a"},
      "annotations": {"davit.dev/labels": "nvidia.com/stale,nvidia.com/nfd,zone",
                      "nfd.node.kubernetes.io/feature-labels": "nvidia.com/nfd"}}})");
  Labels wanted = {{"nvidia.com/new", "2"}, {"nvidia.com/theirs", "2"}, {kTimestampLabel, "100"}};
  const auto patch = label_patch(node, wanted);
  EXPECT_EQ(patch["metadata"]["resourceVersion"], "7");
  EXPECT_EQ(to_text(patch["metadata"]["labels"]),
            R"({"nvidia.com/gfd.timestamp":"100","nvidia.com/new":"2","nvidia.com/stale":null})");
  node.merge_patch(patch);
  wanted[kTimestampLabel] = "200";
  EXPECT_EQ(label_patch(node, wanted), nullptr);
  node.merge_patch(label_patch(node, {}));
  EXPECT_EQ(to_text(node["metadata"]["labels"]), R"({"nvidia.com/theirs":"1","nvidia.com/nfd":"1","zone":"a"})");
  EXPECT_EQ(node["metadata"]["annotations"].size(), 1);
}

TEST(NodePatch, RemovesOnlyATaintThatDavitSet) {
  auto node = Json::parse(R"({"spec": {"taints": [{"key": "other", "effect": "NoSchedule"}]}})");
  node.merge_patch(taint_patch(node, true));
  EXPECT_EQ(node["spec"]["taints"].size(), 2);
  EXPECT_EQ(taint_patch(node, true), nullptr);
  EXPECT_EQ(taint_patch(node, false)["spec"]["taints"].size(), 1);
  node.erase("metadata");
  EXPECT_EQ(taint_patch(node, false), nullptr);
}

}  // namespace
}  // namespace davit
