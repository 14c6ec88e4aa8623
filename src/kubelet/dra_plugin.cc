#include "kubelet/dra_plugin.h"

#include <grpc/grpc.h>
#include <grpcpp/server_builder.h>

#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/file.h"
#include "dra.grpc.pb.h"
#include "dra_health.grpc.pb.h"
#include "kubelet/channel.h"
#include "kubelet/sockets.h"
#include "plugin_registration.grpc.pb.h"

namespace davit {

namespace dra = k8s::io::kubelet::pkg::apis::dra::v1;

class ClaimService : public dra::DRAPlugin::Service {
 public:
  ClaimService(const std::string& pool, const DraPlugin::Handlers& handlers) : pool_(pool), handlers_(handlers) {}

 private:
  /// One claim's failure is its own answer, and not the call's.
  template <typename Response, typename Action>
  static grpc::Status for_each_claim(const dra::Claims& request, Response& response, const Action& action) {
    for (const auto& claim : request.claims()) {
      auto& outcome = (*response.mutable_by_uid())[claim.uid()];
      try {
        action(ClaimName{claim.name_space(), claim.name(), claim.uid()}, outcome);
      } catch (const std::exception& error) {
        outcome.set_error("davit: " + one_line(error));
      }
    }
    return grpc::Status::OK;
  }

  grpc::Status NodePrepareResources(grpc::ServerContext*, const dra::Claims* request,
                                    dra::Prepared* response) override {
    return for_each_claim(*request, *response, [&](const ClaimName& claim, dra::Prepared::Outcome& outcome) {
      for (const auto& device : handlers_.prepare(claim)) {
        auto* entry = outcome.add_devices();
        entry->add_requests(device.request);
        entry->set_pool(pool_);
        entry->set_name(device.name);
        entry->add_cdi_devices(device.cdi_device);
        entry->set_share_id(device.share_id);
      }
    });
  }

  grpc::Status NodeUnprepareResources(grpc::ServerContext*, const dra::Claims* request,
                                      dra::Unprepared* response) override {
    return for_each_claim(*request, *response, [&](const ClaimName& claim, auto&) { handlers_.unprepare(claim); });
  }

  const std::string& pool_;
  const DraPlugin::Handlers& handlers_;
};

class ClaimHealthService : public v1alpha1::DRAResourceHealth::Service {
 public:
  explicit ClaimHealthService(const std::string& pool) : pool_(pool) {}

  /// Null ends the streams.
  void set(std::shared_ptr<const DraPlugin::Health> health) {
    const std::lock_guard lock(mutex_);
    health_ = std::move(health);
    changed_.notify_all();
  }

 private:
  std::shared_ptr<const DraPlugin::Health> next_after(const std::shared_ptr<const DraPlugin::Health>& known) {
    std::unique_lock lock(mutex_);
    // The kubelet calls a device's health unknown after 30 seconds of silence.
    changed_.wait_for(lock, std::chrono::seconds(10), [&] { return health_ != known || !health_; });
    return health_;
  }

  grpc::Status NodeWatchResources(grpc::ServerContext*, const v1alpha1::WatchRequest*,
                                  grpc::ServerWriter<v1alpha1::HealthList>* stream) override {
    using List = v1alpha1::HealthList;
    for (auto health = next_after(nullptr); health; health = next_after(health)) {
      List list;
      for (const auto& [name, fault] : *health) {
        auto* entry = list.add_devices();
        entry->mutable_id()->set_pool(pool_);
        entry->mutable_id()->set_name(name);
        entry->set_health(fault.empty() ? List::HEALTHY : List::UNHEALTHY);
        entry->set_unix_time(std::time(nullptr));
        entry->set_message(fault);
      }
      if (!stream->Write(list)) break;
    }
    return grpc::Status::OK;
  }

  const std::string& pool_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const DraPlugin::Health> health_;
};

class RegistrationService : public pluginregistration::Registration::Service {
 public:
  RegistrationService(const Path& endpoint, const std::function<void()>& on_outcome)
      : endpoint_(endpoint), on_outcome_(on_outcome) {}

  pluginregistration::Outcome outcome() const {
    const std::lock_guard lock(mutex_);
    return outcome_;
  }

 private:
  grpc::Status GetInfo(grpc::ServerContext*, const pluginregistration::Nothing*,
                       pluginregistration::Info* info) override {
    info->set_type("DRAPlugin");
    info->set_name(kDraDriver);
    info->set_endpoint(endpoint_);
    info->add_services("v1.DRAPlugin");
    info->add_services("v1alpha1.DRAResourceHealth");
    return grpc::Status::OK;
  }

  grpc::Status NotifyRegistrationStatus(grpc::ServerContext*, const pluginregistration::Outcome* outcome,
                                        pluginregistration::Nothing*) override {
    const std::lock_guard lock(mutex_);
    outcome_ = *outcome;
    on_outcome_();
    return grpc::Status::OK;
  }

  const Path& endpoint_;
  const std::function<void()>& on_outcome_;
  mutable std::mutex mutex_;
  pluginregistration::Outcome outcome_;
};

struct DraPlugin::Listener {
  explicit Listener(const DraPlugin& plugin)
      : claims(plugin.pool_, plugin.handlers_),
        health(plugin.pool_),
        registration(plugin.socket_, plugin.handlers_.on_registration) {
    health.set(std::make_shared<Health>());
    grpc::ServerBuilder builder;
    // The kubelet calls as soon as it sees the second.
    for (const auto& socket : {plugin.socket_, plugin.registration_socket_}) {
      make_folders(parent_of(socket));
      remove_all(socket);
      builder.AddListeningPort("unix:" + socket, grpc::InsecureServerCredentials());
    }
    server = builder.RegisterService(&claims).RegisterService(&health).RegisterService(&registration).BuildAndStart();
    if (!server) throw Error("cannot listen on " + plugin.socket_, "run the agent as root, with that folder writable");
    identity = identity_of(plugin.socket_) + identity_of(plugin.registration_socket_);
  }
  ~Listener() {
    health.set(nullptr);
    server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(100));
  }

  ClaimService claims;
  ClaimHealthService health;
  RegistrationService registration;
  std::unique_ptr<grpc::Server> server;
  std::string identity;
};

DraPlugin::DraPlugin(const Path& kubelet_root, std::string pool, Handlers handlers)
    // NVIDIA's driver would replace a socket of its own name, and then lose it when this one closes.
    : registration_socket_(concat(kubelet_root, "/plugins_registry/", kDraDriver, "-davit-reg.sock")),
      socket_(concat(kubelet_root, "/plugins/", kDraDriver, "/davit.sock")),
      pool_(std::move(pool)),
      handlers_(std::move(handlers)) {}

DraPlugin::~DraPlugin() = default;

void DraPlugin::stop() {
  std::unique_ptr<Listener> ended;
  const std::lock_guard lock(mutex_);
  ended.swap(listener_);
}

void DraPlugin::report(Health health) {
  const std::lock_guard lock(mutex_);
  if (health == health_) return;
  health_ = std::move(health);
  if (listener_) listener_->health.set(std::make_shared<Health>(health_));
}

bool DraPlugin::keep_registered() {
  for (const auto& name : list_folder(parent_of(registration_socket_))) {
    const auto path = under(parent_of(registration_socket_), name);
    if (!name.starts_with(kDraDriver) || path == registration_socket_ || !is_listening(path)) continue;
    stop();
    throw Error(concat("another DRA driver serves the GPUs on ", path), "remove it from this node");
  }
  if (!listener_ || listener_->identity != identity_of(socket_) + identity_of(registration_socket_)) {
    start_grpc();
    stop();
    auto listener = std::make_unique<Listener>(*this);
    const std::lock_guard lock(mutex_);
    listener->health.set(std::make_shared<Health>(health_));
    listener_ = std::move(listener);
  }
  const auto outcome = listener_->registration.outcome();
  if (outcome.error().empty()) return outcome.registered();
  throw Error("the kubelet did not register the DRA driver: " + outcome.error(), "DRA needs Kubernetes 1.34");
}

}  // namespace davit
