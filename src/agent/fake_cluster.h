#pragma once

// A whole agent in the test's own process, between a fake driver, a fake kubelet and a fake API server.

#include <gmock/gmock.h>

#include "agent/agent.h"
#include "agent/device_plugin/restrictions.h"
#include "base/file.h"
#include "base/yaml.h"
#include "k8s/fake_api_server.h"
#include "kubelet/fake_node.h"

namespace davit {

/// GPUs whose faults the test sets.
class FakeGpus : public GpuObserver {
 public:
  FakeGpus(std::shared_ptr<const Host> host, const Verdicts& verdicts, FaultFeed& faults)
      : host_(std::move(host)), verdicts_(verdicts), faults_(faults) {
    publish();
  }

  /// As the health thread does, with no turn of the loop.
  void publish() { faults_.publish(restrictions_for(*host_, verdicts_, {}).withheld); }

  GpuState observe(const Config&, const Settings&, const std::string&) override {
    GpuState state;
    state.host = host_;
    state.is_live = true;
    state.health.verdicts = verdicts_;
    return state;
  }
  void expire(bool) override {}
  void release() override {}
  const Monitor& monitor() const override { return monitor_; }

 private:
  const std::shared_ptr<const Host> host_;
  const Verdicts& verdicts_;
  FaultFeed& faults_;
  const Monitor monitor_{[] {}};
};

class FakeCluster {
 public:
  static constexpr const char* kNodePath = "/api/v1/nodes/n";
  static constexpr const char* kPods = "/api/v1/namespaces/ml/pods";
  static constexpr const char* kClaims = "/apis/resource.k8s.io/v1/namespaces/ml/resourceclaims";

  /// `gpus` become whole GPUs of 16 GiB. The kubelet's root is not the usual one.
  FakeCluster(Path folder, Host gpus) : kubelet(folder, folder + "/elsewhere"), folder_(std::move(folder)) {
    for (auto& gpu : gpus.gpus) {
      gpu.name = "NVIDIA A100";
      gpu.mig_enabled.reset();
      gpu.mig_devices.clear();
      gpu.memory_bytes = uint64_t{16} << 30;
    }
    host = std::make_shared<const Host>(std::move(gpus));
    api.call("POST", "/api/v1/nodes", {{"metadata", {{"name", "n"}}}});
    arguments_.add("node-name", "n");
    arguments_.add("address", "127.0.0.1");
    arguments_.add("port", "0");
    arguments_.add("config-file", path("config"));
    arguments_.add("kubelet-socket", path("kubelet/device-plugins/kubelet.sock"));
    arguments_.add("runtime-socket", path("no-runtime"));
    configure("version: v1");
  }

  Path path(const Path& relative) const { return under(folder_, relative); }
  void configure(const std::string& yaml) const { write_file(path("config"), yaml, Durability::kUnsynced); }

  /// An agent that runs is ended as by a crash.
  void start_agent() {
    agent_.reset();
    Settings settings;
    settings.host_root = folder_;
    settings.state_dir = path("state");
    settings.spec_dirs = {path("cdi")};
    settings.log_file.clear();
    const auto make_gpus = [this](FaultFeed& faults, const EventFd&) {
      auto gpus = std::make_unique<FakeGpus>(host, verdicts_, faults);
      gpus_ = gpus.get();
      return gpus;
    };
    agent_ = make_cluster_agent(arguments_, {[=] { return settings; }, make_gpus, [this] { return api.credentials(); },
                                             std::chrono::milliseconds(1)});
  }

  void step() {
    if (!agent_) start_agent();
    status = agent_->step();
    kubelet.attach();
  }

  /// Waits, with or without turns of the loop. The limit only keeps a failing test from hanging.
  testing::AssertionResult eventually(const std::function<bool()>& is_so, bool with_turns = true) {
    for (const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
         std::chrono::steady_clock::now() < end;) {
      if (with_turns) step();
      if (is_so()) return testing::AssertionSuccess();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return testing::AssertionFailure() << status_page("/", status).body;
  }

  /// As `2+1`: the healthy and the unhealthy devices that the kubelet has.
  std::string offered(const std::string& resource = "nvidia.com/gpu") const {
    const auto devices = kubelet.devices(resource);
    const size_t healthy = std::ranges::count(devices, true, &PluginDevice::healthy);
    return concat(healthy, "+", devices.size() - healthy);
  }
  testing::AssertionResult comes_to_offer(const std::string& wanted) {
    return eventually([&] { return offered() == wanted; }) << "the kubelet has " << offered();
  }

  /// The names of the devices that the scheduler could give to a claim.
  Strings claimable() {
    Strings names;
    const auto slices = api.find("/apis/resource.k8s.io/v1/resourceslices");
    for (const auto& slice : at(slices, {"items"})) {
      for (const auto& device : at(slice, {"spec", "devices"})) {
        if (!device.contains("taints")) names.push_back(string_at(device, {"name"}));
      }
    }
    return names;
  }

  bool has_event(const std::string& reason, const std::string& text) {
    const auto events = api.find("/api/v1/events");
    return std::ranges::any_of(at(events, {"items"}), [&](const Json& event) {
      return event["reason"] == reason && has_substring(string_at(event, {"message"}), text);
    });
  }

  void set_fault(size_t gpu, bool is_faulty) {
    const auto& uuid = host->gpus.at(gpu).uuid;
    std::erase_if(verdicts_, [&](const Verdict& verdict) { return verdict.gpu == uuid; });
    if (is_faulty)
      verdicts_.push_back({uuid, uuid, "xid-48", Action::kReset, "Xid 48", "reset it", std::time(nullptr)});
    if (agent_) gpus_->publish();
  }

  /// A pod's name is its uid too, so it has the form of one.
  static std::string pod_name(int number) { return concat("00000000-0000-4000-8000-", hex(number, 12)); }

  /// Null if the kubelet cannot admit it.
  const FakeNode::Pod* add_pod(int number, size_t count, bool is_init = false, size_t offset = 0) {
    const auto name = pod_name(number);
    const auto* pod = kubelet.admit({name, "nvidia.com/gpu", is_init}, count, offset);
    if (!pod) return nullptr;
    api.call("POST", kPods,
             parse_yaml(concat("{metadata: {name: ", name, ", uid: ", name, "}, spec: {",
                               is_init ? "initContainers: [{name: init" : "containers: [{name: main",
                               ", resources: {limits: {nvidia.com/gpumem: '4000'}}}]}}"),
                        "pod"));
    return pod;
  }
  void end_pod(int number) {
    kubelet.end(pod_name(number));
    api.call("DELETE", under(kPods, pod_name(number)));
  }

  /// Returns the driver's refusal.
  std::string add_claim(int number, const std::string& device) {
    const auto name = pod_name(number);
    api.call("POST", kClaims,
             parse_yaml(concat("{metadata: {name: ", name, ", uid: ", name,
                               "}, status: {reservedFor: [{resource: pods, name: p}], ",
                               "allocation: {devices: {results: [{driver: ", kDraDriver,
                               ", pool: 'n', request: r, device: ", device, "}]}}}}"),
                        "claim"));
    return kubelet.prepare({"ml", name, name});
  }
  void end_claim(int number) {
    kubelet.unprepare({"ml", pod_name(number), pod_name(number)});
    if (!api.find(under(kClaims, pod_name(number))).is_null()) api.call("DELETE", under(kClaims, pod_name(number)));
  }

  k8s::FakeApiServer api;
  FakeNode kubelet;
  std::shared_ptr<const Host> host;
  Status status;

 private:
  const Path folder_;
  Arguments arguments_;
  Verdicts verdicts_;
  FakeGpus* gpus_ = nullptr;
  std::unique_ptr<Agent> agent_;
};

}  // namespace davit
