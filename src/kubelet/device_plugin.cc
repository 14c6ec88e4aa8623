#include "kubelet/device_plugin.h"

#include <grpc/grpc.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/file.h"
#include "device_plugin.grpc.pb.h"
#include "kubelet/channel.h"
#include "kubelet/sockets.h"
#include "usage/latency.h"

namespace davit {
namespace {

namespace api = v1beta1;
using Clock = std::chrono::steady_clock;

/// How long a kubelet that accepted a registration may take to open its stream.
constexpr std::chrono::seconds kAttachTimeout{2};
/// The kubelet drops a stream that brings a larger message, and says so only in its own log.
constexpr size_t kMaxListBytes = 4 * kMiB;

template <typename Repeated>
Strings strings_of(const Repeated& values) {
  return {values.begin(), values.end()};
}

api::Options options_of(const PluginResource& offer) {
  api::Options options;
  options.set_pre_start_required(offer.pre_start != nullptr);
  options.set_has_preferences(true);
  return options;
}

api::DeviceList list_of(const PluginResource& offer) {
  api::DeviceList list;
  for (const auto& device : offer.devices) {
    auto* entry = list.add_devices();
    entry->set_id(device.id);
    entry->set_health(device.healthy ? "Healthy" : "Unhealthy");
    if (device.numa_node) entry->mutable_topology()->add_nodes()->set_id(*device.numa_node);
  }
  return list;
}

void encode(const AllocateResponse& answer, api::AllocateResponse::Container& container) {
  container.mutable_env()->insert(answer.env.begin(), answer.env.end());
  container.mutable_annotations()->insert(answer.annotations.begin(), answer.annotations.end());
  for (const auto& name : answer.cdi_devices) container.add_cdi_devices()->set_name(name);
  for (const auto& mount : answer.mounts) {
    auto* entry = container.add_mounts();
    entry->set_path(mount.path);
    entry->set_host_path(mount.source);
    entry->set_read_only(!mount.writable);
  }
  for (const auto& device : answer.devices) {
    auto* entry = container.add_devices();
    entry->set_path(device.path);
    entry->set_host_path(device.host_path);
    entry->set_permissions("rw");
  }
}

}  // namespace

/// What the kubelet's calls are answered from. It outlasts each socket.
struct DevicePlugin::Feed {
  std::shared_ptr<const PluginResource> current() {
    const std::lock_guard lock(mutex);
    return shown;
  }

  void update(const std::function<void()>& change) {
    const std::lock_guard lock(mutex);
    change();
    shown = offered;
    if (!unhealthy.empty()) {
      const auto marked = std::make_shared<PluginResource>(*offered);
      for (auto& device : marked->devices) {
        device.healthy &= std::ranges::none_of(unhealthy, [&](auto& uuid) { return has_substring(device.id, uuid); });
      }
      shown = marked;
    }
    changed.notify_all();
  }

  std::mutex mutex;
  std::condition_variable changed;
  std::shared_ptr<const PluginResource> offered = std::make_shared<PluginResource>();
  std::shared_ptr<const PluginResource> shown = offered;
  Strings unhealthy;
};

class DevicePlugin::Service : public api::DevicePlugin::Service {
 public:
  Service(Feed& feed, std::function<void()> on_change) : feed_(feed), on_change_(std::move(on_change)) {}

  void end_streams() {
    feed_.update([this] { has_ended_ = true; });
  }

  bool is_watched() const { return streams_ > 0; }

 private:
  std::shared_ptr<const PluginResource> offer_after(const std::shared_ptr<const PluginResource>& known) {
    std::unique_lock lock(feed_.mutex);
    // gRPC does not wake a blocked call that is cancelled, so the wait is bounded.
    feed_.changed.wait_for(lock, std::chrono::seconds(2), [&] { return feed_.shown != known || has_ended_; });
    return has_ended_ ? nullptr : feed_.shown;
  }

  template <typename Action>
  grpc::Status with_offer(const Action& action) {
    const auto offer = offer_after(nullptr);
    if (!offer) return {grpc::StatusCode::UNAVAILABLE, "davit: the agent is stopping"};
    try {
      action(*offer);
      return grpc::Status::OK;
    } catch (const std::exception& error) {
      return {grpc::StatusCode::FAILED_PRECONDITION, "davit: " + one_line(error)};
    }
  }

  grpc::Status ListAndWatch(grpc::ServerContext* call, const api::Empty*,
                            grpc::ServerWriter<api::DeviceList>* stream) override {
    ++streams_;
    on_change_();
    std::shared_ptr<const PluginResource> known;
    for (auto offer = offer_after(known); offer && !call->IsCancelled(); offer = offer_after(known)) {
      // A kubelet that is connected with other options must not hand these devices out. It is registered anew.
      if (known && !known->pre_start != !offer->pre_start) break;
      if ((!known || known->devices != offer->devices) && !stream->Write(list_of(*offer))) break;
      known = offer;
    }
    --streams_;
    on_change_();
    return grpc::Status::OK;
  }

  grpc::Status GetDevicePluginOptions(grpc::ServerContext*, const api::Empty*, api::Options* options) override {
    return with_offer([&](const PluginResource& offer) { *options = options_of(offer); });
  }

  grpc::Status GetPreferredAllocation(grpc::ServerContext*, const api::PreferenceRequest* request,
                                      api::IdLists* response) override {
    return with_offer([&](const PluginResource& offer) {
      for (const auto& wish : request->containers()) {
        auto* chosen = response->add_containers();
        for (const auto& id : offer.prefer(strings_of(wish.available()), strings_of(wish.required()), wish.size())) {
          chosen->add_ids(id);
        }
      }
    });
  }

  grpc::Status Allocate(grpc::ServerContext*, const api::IdLists* request, api::AllocateResponse* response) override {
    const Stopwatch stopwatch(Operation::kAllocate);
    return with_offer([&](const PluginResource& offer) {
      for (const auto& wish : request->containers()) {
        encode(offer.allocate(strings_of(wish.ids())), *response->add_containers());
      }
    });
  }

  grpc::Status PreStartContainer(grpc::ServerContext*, const api::Ids* request, api::Empty*) override {
    return with_offer([&](const PluginResource& offer) {
      if (offer.pre_start) offer.pre_start(strings_of(request->ids()));
    });
  }

  Feed& feed_;
  std::function<void()> on_change_;
  bool has_ended_ = false;  ///< under the feed's mutex
  std::atomic<int> streams_ = 0;
};

/// One socket, registered with at most one kubelet.
struct DevicePlugin::Listener {
  Listener(const Path& socket, Feed& feed, const std::function<void()>& on_change) : service(feed, on_change) {
    remove_all(socket);
    grpc::ServerBuilder builder;
    builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials()).RegisterService(&service);
    server = builder.BuildAndStart();
    if (!server) throw Error(concat("cannot listen on ", socket), "run the agent as root, with that folder writable");
    identity = identity_of(socket);
  }
  ~Listener() {
    service.end_streams();
    // An Allocate that is cut off fails its pod for good, so calls under way get a moment.
    server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }

  Service service;
  std::unique_ptr<grpc::Server> server;
  std::string identity;
  std::string kubelet;  ///< the identity of the socket that took the registration
  Clock::time_point registered;
  bool has_pre_start = false;
};

DevicePlugin::DevicePlugin(Path kubelet_socket, std::string resource, std::function<void()> on_change)
    : kubelet_socket_(std::move(kubelet_socket)),
      resource_(std::move(resource)),
      // A socket's whole path may have 107 bytes, which a long name would pass.
      socket_(
          under(parent_of(kubelet_socket_), concat("davit-", name_of(resource_).substr(0, 24), "-",
                                                   hex(std::hash<std::string>()(resource_) & 0xffffffff, 8), ".sock"))),
      on_change_(std::move(on_change)),
      feed_(std::make_unique<Feed>()) {}

DevicePlugin::~DevicePlugin() = default;

void DevicePlugin::offer(PluginResource offer) {
  feed_->update([&] { feed_->offered = std::make_shared<PluginResource>(std::move(offer)); });
}

void DevicePlugin::mark_unhealthy(const Strings& uuids) {
  feed_->update([&] { feed_->unhealthy = uuids; });
}

std::vector<PluginDevice> DevicePlugin::devices() const { return feed_->current()->devices; }

bool DevicePlugin::keep_registered() {
  const auto kubelet = identity_of(kubelet_socket_);
  const auto offer = feed_->current();
  // The kubelet reads the options only when it connects.
  const bool has_pre_start = offer->pre_start != nullptr;
  if (listener_ && listener_->identity == identity_of(socket_) && listener_->kubelet == kubelet &&
      listener_->has_pre_start == has_pre_start) {
    if (listener_->service.is_watched()) return true;
    if (Clock::now() - listener_->registered < kAttachTimeout) return false;
  }
  listener_.reset();
  if (!is_listening(kubelet_socket_) || identity_of(kubelet_socket_) != kubelet) return false;
  if (list_of(*offer).ByteSizeLong() > kMaxListBytes) {
    throw Error(
        concat("the ", offer->devices.size(), " devices of ", resource_, " are more than the kubelet's limit of 4 MiB"),
        "configure fewer replicas");
  }
  start_grpc();
  auto listener = std::make_unique<Listener>(socket_, *feed_, on_change_);

  api::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(name_of(socket_));
  request.set_resource(resource_);
  *request.mutable_options() = options_of(*offer);
  BriefCall call;
  api::Empty nothing;
  const auto status = api::Registration::NewStub(channel_to(kubelet_socket_))->Register(&call, request, &nothing);
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE) return false;
  if (!status.ok()) {
    throw Error(concat("the kubelet did not register ", resource_, ": ", status.error_message()),
                "see the kubelet's log");
  }
  listener->kubelet = kubelet;
  listener->has_pre_start = has_pre_start;
  listener->registered = Clock::now();
  listener_ = std::move(listener);
  return listener_->service.is_watched();
}

}  // namespace davit
