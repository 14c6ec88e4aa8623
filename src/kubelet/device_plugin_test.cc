#include "kubelet/device_plugin.h"

#include <mutex>
#include <thread>

#include "kubelet/fake_kubelet.h"
#include "kubelet/runtime.h"
#include "kubelet/sockets.h"
#include "testing/scratch.h"

namespace davit {
namespace {

const std::vector<PluginDevice> kDevices = {{"a", true, 1}, {"b", false, {}}};

struct Plugin : testing::Test {
  Plugin() {
    offer(kDevices);
    // With no pause to speak of, so that it meets every stage of a restart.
    loop = std::jthread([this](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::microseconds(100))) {
        const std::lock_guard lock(mutex);
        error_of([&] { plugin.keep_registered(); });
      }
    });
  }

  void offer(const std::vector<PluginDevice>& devices) {
    const auto allocate = [](const Strings& ids) {
      if (contains(ids, "b")) throw Error("b is sick", "take a");
      return AllocateResponse{{}, {}, {}, {}, ids};
    };
    const std::lock_guard lock(mutex);
    plugin.offer({devices, [](auto& available, auto&, int size) { return Strings{available.at(size)}; }, allocate, {}});
  }

  Scratch scratch;
  std::mutex mutex;
  DevicePlugin plugin{scratch.path("kubelet.sock"), "nvidia.com/gpu", [] {}};
  std::jthread loop;
};

TEST_F(Plugin, ServesTheKubeletAndTellsItOfChanges) {
  FakeKubelet kubelet(scratch.path());
  EXPECT_EQ(kubelet.attach(), "nvidia.com/gpu");
  EXPECT_EQ(kubelet.next_devices(), kDevices);
  EXPECT_THAT(kubelet.prefer({"a", "b"}, {}, 1), ElementsAre("b"));
  EXPECT_THAT(kubelet.allocate({"a"}), ElementsAre("a"));
  EXPECT_THAT(error_of([&] { kubelet.allocate({"b"}); }), HasSubstr("davit: b is sick; take a"));
  offer(kDevices);
  offer({kDevices[0]});
  EXPECT_THAT(kubelet.next_devices(), ElementsAre(kDevices[0]));
}

TEST_F(Plugin, SurvivesAHundredKubeletRestarts) {
  for (int restart = 0; restart < 100; ++restart) {
    FakeKubelet kubelet(scratch.path());
    // A registration that was on its way to the last kubelet names a socket that this one has deleted. Another follows.
    std::vector<PluginDevice> devices;
    for (int tries = 0; tries < 2 && devices.empty(); ++tries) {
      kubelet.attach();
      error_of([&] { devices = kubelet.next_devices(); });
    }
    ASSERT_EQ(devices, kDevices);
  }
}

TEST_F(Plugin, RegistersAgainIfTheKubeletDropsIt) {
  FakeKubelet kubelet(scratch.path());
  kubelet.attach();
  kubelet.next_devices();
  kubelet.detach();
  kubelet.attach();
  EXPECT_EQ(kubelet.next_devices(), kDevices);
}

TEST_F(Plugin, RefusesAnOversizedRequestAndGoesOn) {
  FakeKubelet kubelet(scratch.path());
  kubelet.attach();
  EXPECT_THAT(error_of([&] { kubelet.allocate({std::string(5 * kMiB, 'x')}); }), HasSubstr("larger than max"));
  EXPECT_THAT(kubelet.allocate({"a"}), ElementsAre("a"));
}

TEST_F(Plugin, NamesAnOfferThatTheKubeletCouldNotRead) {
  offer(std::vector<PluginDevice>(5000, {std::string(1000, 'x'), true, {}}));
  const FakeKubelet kubelet(scratch.path());
  loop = {};
  EXPECT_THAT(error_of([&] { plugin.keep_registered(); }), HasSubstr("limit of 4 MiB"));
}

TEST(Rival, IsALiveSocketWithOneOfNvidiasNames) {
  const Scratch scratch;
  const auto rival = [&](const Strings& resources) { return name_of(find_live_plugin(scratch.path(), resources)); };
  {
    const FakeKubelet listener(scratch.path("elsewhere"));
    scratch.link("nvidia-a100.sock", "elsewhere/kubelet.sock");
    EXPECT_EQ(rival({"nvidia.com/gpu"}), "");
    EXPECT_EQ(rival({"nvidia.com/a100"}), "nvidia-a100.sock");
    scratch.link("nvidia-mig-1g.5gb.sock", "elsewhere/kubelet.sock");
    EXPECT_EQ(rival({}), "nvidia-mig-1g.5gb.sock");
  }
  scratch.write("nvidia-gpu.sock", "");
  EXPECT_EQ(rival({}), "");
}

TEST(Runtime, IsJudgedByItsVersionAndConfiguration) {
  const auto cdi = [](const char* name, const char* version, const char* config) {
    const auto runtime = describe_runtime(name, version, Json::parse(config), "/var/run/cdi");
    return concat(to_text(runtime.cdi_field), " ", to_text(runtime.cdi_annotations));
  };
  const char* on = R"({"enableCDI": true, "cdiSpecDirs": ["/run/cdi/"]})";
  EXPECT_EQ(cdi("containerd", "v1.7.24~ds1", on), "true true");
  EXPECT_EQ(cdi("containerd", "v1.7.1", on), "false true");
  EXPECT_EQ(cdi("containerd", "v1.7.24", R"({"enableCDI": false, "cdiSpecDirs": ["/run/cdi"]})"), "false false");
  EXPECT_EQ(cdi("containerd", "v2.0.0", R"({"enableCDI": true, "cdiSpecDirs": ["/etc/cdi"]})"), "false false");
  EXPECT_EQ(cdi("containerd", "1.6.20", "{}"), "false false");
  EXPECT_EQ(cdi("cri-o", "1.31.0", "null"), "true true");
  EXPECT_EQ(cdi("other", "1", "null"), "null null");
}

}  // namespace
}  // namespace davit
