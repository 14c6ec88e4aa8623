#include "plan/plan.h"

#include <rapidcheck.h>

#include <numeric>
#include <random>

#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

Edits plan_for(const Strings& devices, Capabilities capabilities = kAllCapabilities,
               const Host& host = example_host()) {
  Request request;
  request.devices = devices;
  request.capabilities = capabilities;
  return plan(host, request);
}

template <typename Items>
Strings paths(const Items& items) {
  Strings names;
  for (const auto& item : items) names.push_back(name_of(item.path));
  return names;
}

TEST(Plan, TheWholeDriverIsOneMount) {
  const auto edits = plan_for({"0"});
  EXPECT_THAT(paths(edits.devices), ElementsAre("nvidiactl", "nvidia-uvm", "nvidia-modeset", "nvidia2", "renderD128"));
  EXPECT_THAT(edits.mounts, ElementsAre(Mount{"/store/535.104.05", "/.davit/driver"}));
  EXPECT_EQ(edits.root.libraries.size(), 10U);
}

TEST(Plan, CapabilitiesChooseFoldersAndNodes) {
  EXPECT_THAT(paths(plan_for({"0"}, kUtility).devices), ElementsAre("nvidiactl", "nvidia2"));
  EXPECT_THAT(paths(plan_for({"0"}, kVideo).mounts), ElementsAre("cuda", "video"));
  EXPECT_THAT(paths(plan_for({"0"}, kCompute | kCompat32).mounts), ElementsAre("cuda", "cuda32"));
  EXPECT_THAT(paths(plan_for({"0"}, kDisplay).devices),
              ElementsAre("nvidiactl", "nvidia-modeset", "nvidia2", "renderD128"));
}

TEST(Plan, AMigDeviceHasItsParentAndItsOwnCapabilityOnly) {
  EXPECT_THAT(paths(plan_for({"1:1"}, kUtility | kGraphics).devices),
              ElementsAre("nvidiactl", "nvidia0", "nvidia-cap21"));
}

TEST(Plan, ManagingMigTakesEveryInstance) {
  Request request;
  request.devices = {"1"};
  request.capabilities = kUtility;
  request.mig_config = request.gds = true;
  const auto edits = plan(example_host(), request);
  EXPECT_THAT(paths(edits.devices), ElementsAre("nvidiactl", "nvidia-cap1", "nvidia0", "nvidia-cap12", "nvidia-cap21"));
  EXPECT_THAT(edits.warnings, ElementsAre(HasSubstr("GPUDirect Storage devices were requested")));
}

TEST(Plan, AllLeavesOutALostGpuAndSaysSo) {
  auto host = example_host();
  host.gpus[0].problem = "it has fallen off the bus";
  const auto edits = plan_for({"all"}, kUtility, host);
  EXPECT_THAT(paths(edits.devices), Not(Contains("nvidia2")));
  EXPECT_THAT(edits.warnings, ElementsAre("GPU 0 is left out: it has fallen off the bus"));
}

int any_below(int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); }

/// One way to ask for a device, and the nodes that are its own.
struct Askable {
  std::string name;
  std::set<Path> nodes;
  std::set<Path> drawing_nodes = {};
  std::set<Path> managed_nodes = {};  ///< of all instances of its GPU
};

/// The example's driver with other GPUs. The first way to ask is `all`.
struct GeneratedHost {
  Host host = example_host();
  std::vector<Askable> ways = {{"all", {}}};

  GeneratedHost() {
    std::erase_if(host.devices, [](const DeviceNode& device) { return !device.owner.empty(); });
    host.gpus.clear();
    std::vector<int> minors(1 + any_below(12));
    std::iota(minors.begin(), minors.end(), 0);
    std::ranges::shuffle(minors, std::mt19937(any_below(1000)));
    for (const int minor : minors) add_gpu(minor);
    for (auto& file : host.driver.files) file.stored = any_below(3) > 0;
  }

  Path add_device(DeviceNode::Role role, const std::string& owner, const Path& path) {
    return host.devices.emplace_back(DeviceNode{role, owner, path, path}).path;
  }

  void add_way(Askable way, const Strings& names, bool is_in_all) {
    for (const auto& name : names) {
      way.name = name;
      ways.push_back(way);
    }
    if (!is_in_all) return;
    ways[0].nodes.merge(way.nodes);
    ways[0].drawing_nodes.merge(way.drawing_nodes);
    ways[0].managed_nodes.merge(way.managed_nodes);
  }

  void add_gpu(int minor) {
    using Role = DeviceNode::Role;
    auto& gpu = host.gpus.emplace_back();
    gpu.index = static_cast<int>(host.gpus.size()) - 1;
    gpu.uuid = concat("GPU-", hex(minor, 4), "-ab");
    gpu.pci_bus_id = concat("0000:", hex(gpu.index, 2), ":00.0");
    gpu.minor = minor;
    const auto own = add_device(Role::kGpu, gpu.pci_bus_id, concat("/dev/nvidia", minor));
    const auto render = add_device(Role::kDrm, gpu.pci_bus_id, concat("/dev/dri/renderD", 128 + gpu.index));
    if (gpu.index > 0 && any_below(6) == 0) {
      gpu.problem = "it is lost";
      return;
    }
    Strings caps;
    for (int index = 0, count = any_below(2) * any_below(4); index < count; ++index) {
      const auto uuid = concat("MIG-", hex(minor, 4), "-", index);
      gpu.mig_devices.push_back({index, uuid, "1g.10gb", index, 0, {}});
      caps.push_back(add_device(Role::kMig, uuid, concat("/dev/nvidia-caps/", uuid)));
    }
    const std::set managed(caps.begin(), caps.end());
    add_way({"", {own}, {render}, managed}, {concat(gpu.index), gpu.uuid, gpu.uuid.substr(0, 8), gpu.pci_bus_id},
            caps.empty());
    for (const auto& mig : gpu.mig_devices) {
      add_way({"", {own, caps[mig.index]}, {}, managed}, {concat(gpu.index, ":", mig.index), mig.uuid}, true);
    }
  }

  /// Any request that it can serve, and the nodes of GPUs that this must give.
  std::pair<Request, std::set<Path>> any_request() const {
    Request request;
    request.capabilities = any_below(2) ? static_cast<Capabilities>(any_below(128)) : Capabilities{kAllCapabilities};
    request.mig_monitor = any_below(4) == 0;
    request.probe = any_below(2) ? "/usr/bin/davit-probe" : "";
    std::set<Path> due;
    for (int count = any_below(5); count > 0; --count) {
      auto way = ways[any_below(static_cast<int>(ways.size()))];
      request.devices.push_back(way.name);
      due.merge(way.nodes);
      if (request.capabilities & (kGraphics | kDisplay)) due.merge(way.drawing_nodes);
      if (request.mig_monitor) due.merge(way.managed_nodes);
    }
    return {request, due};
  }
};

TEST(Plan, GivesAnyRequestItsOwnNodesOnceAndNoTwoMountsOnePath) {
  EXPECT_TRUE(rc::check([] {
    const GeneratedHost generated;
    const auto [request, due] = generated.any_request();
    const auto edits = plan(generated.host, request);
    std::multiset<Path> given;
    for (const auto& device : edits.devices) {
      if (!device.owner.empty()) given.insert(device.path);
    }
    RC_ASSERT(given == std::multiset<Path>(due.begin(), due.end()));
    std::set<Path> mounted;
    for (const auto& mount : edits.mounts) RC_ASSERT(mounted.insert(mount.path).second);
  }));
}

TEST(Plan, IsPureAndHeedsNeitherOrderNorRepetition) {
  EXPECT_TRUE(rc::check([] {
    const GeneratedHost generated;
    const auto request = generated.any_request().first;
    const auto first = plan(generated.host, request);
    auto jumbled = request;
    jumbled.devices.insert(jumbled.devices.end(), request.devices.begin(), request.devices.end());
    std::ranges::shuffle(jumbled.devices, std::mt19937(any_below(1000)));
    const auto other = plan(generated.host, jumbled);
    RC_ASSERT(std::ranges::is_permutation(other.devices, first.devices));
    RC_ASSERT(std::ranges::is_permutation(other.granted, first.granted));
    RC_ASSERT(other.mounts == first.mounts && other.env == first.env && other.root == first.root);

    const auto again = plan(generated.host, request);
    RC_ASSERT(again.devices == first.devices && again.mounts == first.mounts && again.env == first.env &&
              again.root == first.root && again.granted == first.granted && again.warnings == first.warnings);
  }));
}

}  // namespace
}  // namespace davit
