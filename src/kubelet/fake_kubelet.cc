#include "kubelet/fake_kubelet.h"

#include <grpcpp/server_builder.h>

#include <condition_variable>

#include "base/error.h"
#include "base/file.h"
#include "device_plugin.grpc.pb.h"
#include "kubelet/channel.h"

namespace davit {
namespace {

namespace api = v1beta1;

constexpr std::chrono::seconds kTimeout{60};

void check(const grpc::Status& status) {
  if (!status.ok()) throw Error(status.error_message());
}

}  // namespace

struct FakeKubelet::State : api::Registration::Service {
  grpc::Status Register(grpc::ServerContext*, const api::RegisterRequest* request, api::Empty*) override {
    const std::lock_guard lock(mutex);
    pending = *request;
    registered.notify_all();
    return grpc::Status::OK;
  }

  Path folder;
  std::mutex mutex;
  std::condition_variable registered;
  std::optional<api::RegisterRequest> pending;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<api::DevicePlugin::Stub> plugin;
  std::unique_ptr<grpc::ClientContext> call;
  std::unique_ptr<grpc::ClientReader<api::DeviceList>> stream;
};

FakeKubelet::FakeKubelet(const Path& folder) : state_(std::make_unique<State>()) {
  state_->folder = folder;
  make_folders(folder);
  for (const auto& name : list_folder(folder)) remove_all(under(folder, name));
  state_->server = grpc::ServerBuilder()
                       .AddListeningPort("unix:" + under(folder, "kubelet.sock"), grpc::InsecureServerCredentials())
                       .RegisterService(state_.get())
                       .BuildAndStart();
}

FakeKubelet::~FakeKubelet() {
  detach();
  state_->server->Shutdown(std::chrono::system_clock::now());
}

std::string FakeKubelet::attach() {
  std::unique_lock lock(state_->mutex);
  state_->registered.wait_for(lock, kTimeout, [&] { return state_->pending.has_value(); });
  const auto request = std::exchange(state_->pending, std::nullopt);
  if (!request) throw Error("no plugin registered");
  detach();
  state_->plugin = api::DevicePlugin::NewStub(channel_to(under(state_->folder, request->endpoint())));
  state_->call = std::make_unique<grpc::ClientContext>();
  state_->stream = state_->plugin->ListAndWatch(state_->call.get(), {});
  return request->resource();
}

void FakeKubelet::detach() {
  if (!state_->stream) return;
  state_->call->TryCancel();
  state_->stream->Finish();
  state_->stream.reset();
  state_->call.reset();
  state_->plugin.reset();
}

std::vector<PluginDevice> FakeKubelet::next_devices() {
  api::DeviceList list;
  if (!state_->stream->Read(&list)) throw Error("the plugin ended its stream");
  std::vector<PluginDevice> devices;
  for (const auto& device : list.devices()) {
    devices.push_back({device.id(), device.health() == "Healthy", {}});
    for (const auto& node : device.topology().nodes()) devices.back().numa_node = node.id();
  }
  return devices;
}

Strings FakeKubelet::prefer(const Strings& available, const Strings& required, int size) {
  api::PreferenceRequest request;
  auto* wish = request.add_containers();
  wish->mutable_available()->Add(available.begin(), available.end());
  wish->mutable_required()->Add(required.begin(), required.end());
  wish->set_size(size);
  api::IdLists response;
  grpc::ClientContext call;
  check(state_->plugin->GetPreferredAllocation(&call, request, &response));
  return {response.containers(0).ids().begin(), response.containers(0).ids().end()};
}

Strings FakeKubelet::allocate(const Strings& ids) {
  api::IdLists request;
  request.add_containers()->mutable_ids()->Add(ids.begin(), ids.end());
  api::AllocateResponse response;
  grpc::ClientContext call;
  check(state_->plugin->Allocate(&call, request, &response));
  const auto& answer = response.containers(0);
  Strings lines;
  for (const auto& device : answer.cdi_devices()) lines.push_back(device.name());
  for (const auto& entry : answer.env()) lines.push_back(concat("env ", entry.first, "=", entry.second));
  for (const auto& entry : answer.annotations()) lines.push_back(concat("annotation ", entry.first, "=", entry.second));
  for (const auto& mount : answer.mounts())
    lines.push_back(concat("mount ", mount.host_path(), " at ", mount.path(), mount.read_only() ? " ro" : ""));
  for (const auto& device : answer.devices())
    lines.push_back(concat("device ", device.host_path(), " at ", device.path(), " ", device.permissions()));
  return lines;
}

}  // namespace davit
