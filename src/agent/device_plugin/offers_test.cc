#include "agent/device_plugin/offers.h"

#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

using testing::Pair;

struct Offers : testing::Test {
  std::map<std::string, PluginResource> all(const std::string& yaml) const {
    return make_offers(host, read_config(yaml, "f", {}), {scratch.path()});
  }
  PluginResource gpus(const std::string& yaml) const { return all(yaml).at(kGpuResource); }
  PluginResource with(const std::string& plugin_keys) const { return gpus("flags: {plugin: {" + plugin_keys + "}}"); }
  std::string counts(const std::string& yaml) const {
    Strings parts;
    for (const auto& [name, offer] : all(yaml)) parts.push_back(concat(name_of(name), "=", offer.devices.size()));
    return join(parts, " ");
  }
  std::string id(int gpu) const { return host.gpus[gpu].uuid; }

  Scratch scratch;
  Host host = example_host();
};

TEST_F(Offers, ResourcesFollowMigModelsAndExclusions) {
  host.gpus[0].name = host.gpus[1].name = "NVIDIA A100 80GB";
  host.gpus[2].name = "NVIDIA GeForce RTX 3090";
  host.gpus[1].mig_devices[0].profile = "1g.10gb+me";
  host.gpus[1].mig_devices[1].profile = "3g.40gb";
  EXPECT_EQ(counts(""), "gpu=3");
  EXPECT_EQ(counts("flags: {migStrategy: mixed}"), "gpu=2 mig-1g.10gb.me=1 mig-3g.40gb=1");
  EXPECT_EQ(counts("flags: {migStrategy: single}"), "");
  EXPECT_EQ(counts("davit: {resourcePerModel: true}"), "a100-80gb=2 rtx-3090=1");
  EXPECT_EQ(counts("resources: {gpus: [{pattern: '*A100*', name: big}]}"), "big=2 gpu=1");
  EXPECT_EQ(counts("davit: {excludeGPUs: [0]}"), "gpu=2");
  EXPECT_EQ(counts("davit: {excludeGPUs: ['*a100*']}"), "gpu=1");
  EXPECT_EQ(counts(concat("davit: {excludeGPUs: [", id(2), ", '", host.gpus[0].pci_bus_id, "']}")), "gpu=1");
  host.gpus[1].mig_devices[0].profile = "3g.40gb";
  EXPECT_EQ(counts("{flags: {migStrategy: single}, davit: {excludeGPUs: [0, 2]}}"), "gpu=2");
  EXPECT_EQ(
      counts("sharing: {timeSlicing: {renameByDefault: true, resources: [{name: gpu, replicas: 4, devices: [2]}]}}"),
      "gpu=2 gpu.shared=4");
}

TEST_F(Offers, ASickOrUnknownDeviceIsRefused) {
  host.gpus[0].place.numa_node = 1;
  host.gpus[0].problem = "it fell";
  const auto offer = gpus("");
  EXPECT_EQ(offer.devices[0], (PluginDevice{id(0), false, 1}));
  EXPECT_THAT(error_of([&] { offer.allocate({id(0)}); }), HasSubstr("GPU 0 cannot be used: it fell"));
  EXPECT_THAT(error_of([&] { offer.allocate({"../x"}); }), HasSubstr("not a device that this node offers"));
  EXPECT_THAT(offer.prefer({"gone", id(1), id(2)}, {id(2)}, 2), ElementsAre(id(1), id(2)));
  EXPECT_THAT(offer.prefer({id(1)}, {}, 5), IsEmpty());
  EXPECT_THAT(offer.prefer({id(1)}, {}, -1), IsEmpty());
}

TEST_F(Offers, EachStrategyHasItsOwnAnswer) {
  const auto name = "k8s.device-plugin.nvidia.com/gpu=" + id(2);
  EXPECT_THAT(gpus("").allocate({id(2)}).cdi_devices, ElementsAre(name));
  EXPECT_THAT(with("deviceListStrategy: cdi-annotations").allocate({id(2)}).annotations,
              ElementsAre(Pair("cdi.k8s.io/davit_gpu", name)));
  auto answer =
      with("deviceListStrategy: envvar, deviceIDStrategy: index, passDeviceSpecs: true").allocate({id(2), id(0)});
  EXPECT_EQ(answer.env["NVIDIA_VISIBLE_DEVICES"], "0,2");
  EXPECT_THAT(answer.devices, Contains(testing::Field(&DeviceNode::path, "/dev/nvidia1")));
  answer = with("deviceListStrategy: volume-mounts").allocate({id(2)});
  EXPECT_THAT(answer.mounts, ElementsAre(Mount{"/dev/null", "/var/run/nvidia-container-devices/" + id(2)}));
  answer = with("deviceListStrategy: devices").allocate({id(2)});
  EXPECT_THAT(answer.mounts, Contains(testing::Field(&Mount::path, "/usr/lib64/libcuda.so.1")));
  EXPECT_THAT(answer.devices, Not(Contains(testing::Field(&DeviceNode::path, "/dev/nvidia2"))));
}

TEST_F(Offers, RawDevicesDoNotStartOnceTheirNodeIsAnotherGpus) {
  EXPECT_FALSE(gpus("").pre_start);
  with("deviceListStrategy: devices").allocate({id(0)});
  with("deviceListStrategy: devices").pre_start({id(0)});
  std::swap(host.gpus[0].pci_bus_id, host.gpus[2].pci_bus_id);
  EXPECT_THAT(error_of([&] { with("deviceListStrategy: devices").pre_start({id(0)}); }), HasSubstr("have changed"));
}

TEST_F(Offers, RawDevicesNeedNoRecordToStart) {
  const auto config = read_config("flags: {plugin: {deviceListStrategy: devices}}", "f", {});
  const auto unwritable = make_offers(host, config, {scratch.write("file", "")}).at(kGpuResource);
  EXPECT_THAT(unwritable.allocate({id(0)}).devices, Not(IsEmpty()));
  scratch.write(id(0), "garbage");
  EXPECT_NO_THROW(with("deviceListStrategy: devices").pre_start({id(0)}));
}

TEST_F(Offers, ReplicasAreSpreadOrPacked) {
  const Strings free = {id(0) + "::0", id(2) + "::0", id(2) + "::1"};
  const std::string shared = "sharing: {timeSlicing: {replicas: 2, failRequestsGreaterThanOne: true}}\n";
  EXPECT_THAT(gpus(shared).prefer(free, {}, 1), ElementsAre(id(2) + "::1"));
  EXPECT_THAT(gpus(shared + "flags: {plugin: {sharedDevicesAllocationPolicy: packed}}").prefer(free, {}, 1),
              ElementsAre(id(0) + "::0"));
  EXPECT_THAT(error_of([&] { gpus(shared).allocate(free); }), HasSubstr("request 1"));
  EXPECT_EQ(gpus("sharing: {timeSlicing: {replicas: 2}}").allocate(free).cdi_devices.size(), 2);
}

TEST(ImexChannels, OneThatHasNoNodeAndMayGetNoneIsNamed) {
  auto host = example_host();
  host.first_imex_channel = {DeviceNode::Role::kImex, {}, "/dev/imex/channel0", "/absent/channel0", 234, 0};
  host.imex_channel_count = 2;
  Settings settings;
  settings.create_imex_channels = false;
  Config config;
  EXPECT_EQ(make_imex_channels(host, config, settings), "");
  config.imex_channels = {"0"};
  EXPECT_THAT(make_imex_channels(host, config, settings), HasSubstr("mknod -m 666 /absent/channel0 c 234 0"));
}

}  // namespace
}  // namespace davit
