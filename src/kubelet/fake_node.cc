#include "kubelet/fake_node.h"

#include <fcntl.h>
#include <grpcpp/server_builder.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <set>
#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "device_plugin.grpc.pb.h"
#include "dra.grpc.pb.h"
#include "kubelet/channel.h"
#include "kubelet/sockets.h"
#include "plugin_registration.grpc.pb.h"
#include "pod_resources.grpc.pb.h"

namespace davit {
namespace {

namespace dra = k8s::io::kubelet::pkg::apis::dra::v1;

std::string to_base64(const std::string& bytes) {
  std::string text(bytes.size() * 2 + 4, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

/// One plugin's stream of devices.
class PluginWatch {
 public:
  explicit PluginWatch(const Path& socket) : stub(v1beta1::DevicePlugin::NewStub(channel_to(socket))) {
    reader_ = std::jthread([this] {
      const auto stream = stub->ListAndWatch(&call_, {});
      for (v1beta1::DeviceList list; stream->Read(&list);) set(list);
      stream->Finish();
      set({});
    });
  }
  ~PluginWatch() { call_.TryCancel(); }

  std::vector<PluginDevice> devices() const {
    const std::lock_guard lock(mutex_);
    return devices_;
  }

  const std::unique_ptr<v1beta1::DevicePlugin::Stub> stub;

 private:
  void set(const v1beta1::DeviceList& list) {
    const std::lock_guard lock(mutex_);
    devices_.clear();
    for (const auto& device : list.devices()) devices_.push_back({device.id(), device.health() == "Healthy", {}});
  }

  grpc::ClientContext call_;
  mutable std::mutex mutex_;
  std::vector<PluginDevice> devices_;
  std::jthread reader_;
};

}  // namespace

struct FakeNode::State {
  struct Registration : v1beta1::Registration::Service {
    explicit Registration(State& owner) : state(owner) {}
    grpc::Status Register(grpc::ServerContext*, const v1beta1::RegisterRequest* request, v1beta1::Empty*) override {
      const std::lock_guard lock(state.mutex);
      if (state.refused == request->resource()) return {grpc::StatusCode::INVALID_ARGUMENT, "not that one"};
      state.pending[request->resource()] = request->endpoint();
      return grpc::Status::OK;
    }
    State& state;
  };

  struct Lister : v1::PodResourcesLister::Service {
    explicit Lister(State& owner) : state(owner) {}
    grpc::Status List(grpc::ServerContext*, const v1::ListRequest*, v1::ListResponse* response) override {
      const std::lock_guard lock(state.mutex);
      if (state.listing == Listing::kFails) return {grpc::StatusCode::UNAVAILABLE, "not now"};
      response->add_pods()->set_name("static");
      if (state.listing == Listing::kOnlyStaticPods) return grpc::Status::OK;
      for (const auto& [name, pod] : state.pods) {
        auto* listed = response->add_pods();
        listed->set_name_space("ml");
        listed->set_name(name);
        auto* container = listed->add_containers();
        container->set_name("main");
        if (pod.is_init) continue;
        auto* devices = container->add_devices();
        devices->set_resource(pod.resource);
        devices->mutable_ids()->Add(pod.ids.begin(), pod.ids.end());
      }
      return grpc::Status::OK;
    }
    State& state;
  };

  struct Server {
    explicit Server(State& state) : registration(state), lister(state) {
      grpc::ServerBuilder builder;
      for (const auto& socket : {state.plugins + "/kubelet.sock", state.root + "/pod-resources/kubelet.sock"}) {
        make_folders(parent_of(socket));
        builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials());
      }
      server = builder.RegisterService(&registration).RegisterService(&lister).BuildAndStart();
    }
    ~Server() { server->Shutdown(std::chrono::system_clock::now()); }

    Registration registration;
    Lister lister;
    std::unique_ptr<grpc::Server> server;
  };

  /// It is dated back, so that a pod that ends at once is not taken for one that is only being admitted.
  void write_checkpoint() const {
    Json checkpoint;
    for (const auto& [name, pod] : pods) {
      v1beta1::AllocateResponse::Container answer;
      answer.mutable_env()->insert(pod.env.begin(), pod.env.end());
      checkpoint["Data"]["PodDeviceEntries"].push_back({{"PodUID", name},
                                                        {"ContainerName", pod.is_init ? "init" : "main"},
                                                        {"ResourceName", pod.resource},
                                                        {"DeviceIDs", {{"0", pod.ids}}},
                                                        {"AllocResp", to_base64(answer.SerializeAsString())}});
    }
    const auto path = plugins + "/kubelet_internal_checkpoint";
    write_file(path, to_text(checkpoint), Durability::kUnsynced);
    const timespec long_ago[2] = {{1, 0}, {1, 0}};
    ::utimensat(AT_FDCWD, path.c_str(), long_ago, 0);
  }

  Strings folders_of(const std::string& name) const {
    return {concat(root, "/pods/", name), concat(host_root, "/var/log/pods/ml_", name, "_", name),
            concat(host_root, "/proc/", 1'000'000'000 + std::hash<std::string>()(name) % 1'000'000'000)};
  }

  template <typename Response, typename Call>
  std::string call_driver(const ClaimName& claim, Call call) {
    dra::Claims request;
    auto* entry = request.add_claims();
    entry->set_name_space(claim.name_space);
    entry->set_name(claim.name);
    entry->set_uid(claim.uid);
    write_file(root + "/dra_manager_state", join({claims.begin(), claims.end()}, " ") + " .", Durability::kUnsynced);
    grpc::ClientContext context;
    Response response;
    const auto stub = dra::DRAPlugin::NewStub(channel_to(concat(root, "/plugins/", kDraDriver, "/davit.sock")));
    const auto status = ((*stub).*call)(&context, request, &response);
    return status.ok() ? response.by_uid().at(claim.uid).error() : "no driver: " + status.error_message();
  }

  Path host_root, root, plugins;
  std::mutex mutex;  ///< for what the server's threads read
  std::string refused;
  Listing listing = Listing::kAllPods;
  std::map<std::string, std::string> pending;
  std::map<std::string, Pod> pods;
  std::set<std::string> claims;
  std::string dra_socket;
  std::map<std::string, std::unique_ptr<PluginWatch>> watches;
  std::unique_ptr<Server> server;
};

FakeNode::FakeNode(const Path& host_root, const Path& root) : state_(std::make_unique<State>()) {
  start_grpc();
  state_->host_root = host_root;
  state_->root = root;
  state_->plugins = host_root + "/kubelet/device-plugins";
  make_folders(host_root + "/proc");
  const auto own = concat("/proc/", ::getpid());
  if (::symlink(own.c_str(), (host_root + own).c_str()) != 0) throw os_error("link", own);
  state_->write_checkpoint();
  restart();
}

FakeNode::~FakeNode() = default;

void FakeNode::restart() {
  state_->server.reset();
  state_->watches.clear();
  state_->pending.clear();
  for (const auto& name : list_folder(state_->plugins)) {
    if (name.ends_with(".sock")) remove_all(under(state_->plugins, name));
  }
  state_->server = std::make_unique<State::Server>(*state_);
}

void FakeNode::attach() {
  std::unique_lock lock(state_->mutex);
  const auto pending = std::exchange(state_->pending, {});
  lock.unlock();
  for (const auto& [resource, endpoint] : pending)
    state_->watches[resource] = std::make_unique<PluginWatch>(under(state_->plugins, endpoint));
  const auto registry = state_->root + "/plugins_registry";
  for (const auto& name : list_folder(registry)) {
    const auto socket = under(registry, name);
    if (std::exchange(state_->dra_socket, identity_of(socket)) == state_->dra_socket) continue;
    pluginregistration::Outcome outcome;
    pluginregistration::Nothing nothing;
    outcome.set_registered(true);
    BriefCall call;
    pluginregistration::Registration::NewStub(channel_to(socket))->NotifyRegistrationStatus(&call, outcome, &nothing);
  }
}

void FakeNode::refuse_registration(const std::string& resource) {
  const std::lock_guard lock(state_->mutex);
  state_->refused = resource;
}

void FakeNode::set_listing(Listing listing) {
  const std::lock_guard lock(state_->mutex);
  state_->listing = listing;
}

std::vector<PluginDevice> FakeNode::devices(const std::string& resource) const {
  const auto watch = state_->watches.find(resource);
  return watch == state_->watches.end() ? std::vector<PluginDevice>() : watch->second->devices();
}

const FakeNode::Pod* FakeNode::admit(Pod pod, size_t count, size_t offset) {
  const auto offered = devices(pod.resource);
  for (size_t i = 0; i < offered.size() && pod.ids.size() < count; ++i) {
    const auto& device = offered[(i + offset) % offered.size()];
    const auto has_it = [&](const auto& other) {
      return other.second.resource == pod.resource && contains(other.second.ids, device.id);
    };
    if (device.healthy && std::ranges::none_of(state_->pods, has_it)) pod.ids.push_back(device.id);
  }
  if (pod.ids.size() < count) return nullptr;
  v1beta1::IdLists request;
  v1beta1::AllocateResponse response;
  request.add_containers()->mutable_ids()->Add(pod.ids.begin(), pod.ids.end());
  grpc::ClientContext call;
  if (!state_->watches.at(pod.resource)->stub->Allocate(&call, request, &response).ok()) return nullptr;
  pod.env.insert(response.containers(0).env().begin(), response.containers(0).env().end());

  const auto folders = state_->folders_of(pod.name);
  make_folders(folders[0] + "/containers/first");
  make_folders(folders[1]);
  write_file(folders[2] + "/cgroup", concat("0::/kubepods/pod", pod.name, "/pause\n"), Durability::kUnsynced);
  const std::lock_guard lock(state_->mutex);
  const auto* admitted = &(state_->pods[pod.name] = pod);
  state_->write_checkpoint();
  return admitted;
}

std::string FakeNode::start(const std::string& name) {
  const auto& pod = state_->pods.at(name);
  if (!state_->watches.contains(pod.resource)) return "no plugin";
  v1beta1::Ids request;
  v1beta1::Empty nothing;
  request.mutable_ids()->Add(pod.ids.begin(), pod.ids.end());
  grpc::ClientContext call;
  return state_->watches.at(pod.resource)->stub->PreStartContainer(&call, request, &nothing).error_message();
}

void FakeNode::end(const std::string& name) {
  for (const auto& folder : state_->folders_of(name)) remove_all(folder);
  const std::lock_guard lock(state_->mutex);
  state_->pods.erase(name);
}

std::string FakeNode::prepare(const ClaimName& claim) {
  state_->claims.insert(claim.uid);
  return state_->call_driver<dra::Prepared>(claim, &dra::DRAPlugin::Stub::NodePrepareResources);
}

std::string FakeNode::unprepare(const ClaimName& claim) {
  state_->claims.erase(claim.uid);
  return state_->call_driver<dra::Unprepared>(claim, &dra::DRAPlugin::Stub::NodeUnprepareResources);
}

}  // namespace davit
