#include "agent/cluster_observer.h"

#include "agent/device_plugin/handlers.h"
#include "agent/device_plugin/strategy.h"
#include "agent/device_plugin/vm_offers.h"
#include "agent/host_view.h"
#include "agent/node/node_patch.h"
#include "base/file.h"
#include "base/logger.h"
#include "kubelet/sockets.h"

namespace davit {

bool ClusterObserver::take_lock() {
  make_folders(agent_.state_dir);
  if (!lock_) lock_ = lock_file(under(agent_.state_dir, "lock"), {});
  if (!lock_) return false;
  const auto& arguments = agent_.arguments;
  install_programs(under(choose_host_folder(arguments.value("host-folder"), settings_.state_dir), "bin"));
  source_ = std::make_unique<ConfigSource>(arguments, in_pod(arguments.value("config-file")),
                                           under(agent_.state_dir, "last.json"));
  return true;
}

void ClusterObserver::forget_config() const { remove_all(under(agent_.state_dir, "last.json")); }

void ClusterObserver::note_change() {
  ++revision_;
  agent_.gpus.expire(false);
}

std::string ClusterObserver::why_standing_by() const {
  if (auto reason = why_handed_over(source_->labels()); !reason.empty()) return reason;
  if (source_->config() && !source_->config()->device_plugin) return {};
  const auto conflict = records_.plugins.find_conflicting_plugin();
  return conflict.empty() ? ""
                          : concat("another device plugin serves the GPUs on ", conflict, "; remove it from this node");
}

std::nullopt_t ClusterObserver::stand_by(const std::string& reason) {
  agent_.status.state = kStandingBy;
  agent_.problems.set("StandingBy", reason, Problems::Event::kNormal);
  note_change();
  return std::nullopt;
}

std::optional<Context> ClusterObserver::observe() {
  auto& problems = agent_.problems;
  Context context;
  context.view = agent_.cluster.view();
  problems.set("ApiTrouble", context.view.problem, Problems::Event::kNone);
  if (!source_ && !take_lock()) return stand_by("another davit-node runs on this node");
  if (agent_.status.state == kStandingBy && why_standing_by().empty()) agent_.status.state = Status().state;
  if (source_->update(context.view)) {
    log_info(source_->name().empty() ? "using no config file" : "using the configuration " + source_->name());
    note_change();
  }
  agent_.status.config = source_->name();
  problems.set("BadConfig", source_->fault());
  const auto& labels = source_->labels();
  if (labels.is_null() && context.view.problem.empty() && Clock::now() < started_ + std::chrono::seconds(5)) return {};
  if (const auto reason = why_standing_by(); !reason.empty()) return stand_by(reason);
  problems.set("StandingBy", {});
  if (!source_->config()) return {};

  auto& config = context.config = *source_->config();
  problems.set("IgnoredConfig", join(config.warnings, "; "));
  auto& settings = context.settings = with_config(settings_, config);
  if (serves_vms(config, labels)) context.vm_devices = find_vm_devices(settings);
  if (std::exchange(vm_devices_, context.vm_devices) != context.vm_devices) note_change();
  records_.maintenance.observe(context.view, config, settings);
  context.why_driver_is_busy = is_driver_upgrading(labels) ? "NVIDIA's operator is upgrading the driver"
                                                           : records_.maintenance.why_driver_is_busy();
  static_cast<GpuState&>(context) = agent_.gpus.observe(config, settings, context.why_driver_is_busy);
  report_gpu_state(context, agent_, "serving");

  if (std::exchange(gpus_, context.host) != context.host && runtime_.name.empty()) runtime_asked_for_.clear();
  observe_runtime();
  if (config.install_handlers && context.host && add_handlers()) return {};
  fit_to_runtime(config, context.host != nullptr);
  context.kubelet_root = agent_.kubelet.root();
  observe_allocations(context);
  context.revision += revision_;
  return context;
}

std::string ClusterObserver::gather_allocations(Allocations& allocations) {
  try {
    auto found = agent_.kubelet.read(records_.dra.has_claims());
    for (auto& held : found.devices) {
      if (!held.id.starts_with(kSlotPrefix)) held.device = cut(held.id, "::").first;
    }
    allocations.all = std::move(found.devices);
    const auto why_unassigned = records_.fractional.add_allocations(allocations);
    for (auto& held : allocations.all) {
      const auto device = gpus_ && !held.device.empty() ? find_device(*gpus_, held.device) : std::nullopt;
      held.gpu = device ? device->gpu->uuid : held.device;
    }
    records_.dra.add_allocations(allocations, found.claims);
    return found.why_unknown.empty() ? why_unassigned : found.why_unknown;
  } catch (const std::exception& error) {
    return one_line(error);
  }
}

std::optional<Allocations> ClusterObserver::read_allocations() {
  Allocations allocations;
  return gather_allocations(allocations).empty() ? std::optional(allocations) : std::nullopt;
}

void ClusterObserver::observe_allocations(Context& context) {
  const auto why = gather_allocations(context.recorded_allocations);
  if (why.empty()) context.allocations = std::exchange(context.recorded_allocations, {});
  unknown_since_ = why.empty() ? std::nullopt : std::optional(unknown_since_.value_or(Clock::now()));
  // A kubelet's restart is not worth an event.
  const bool is_lasting = unknown_since_ && Clock::now() >= *unknown_since_ + 10 * agent_.settle_time;
  agent_.problems.set("AllocationsUnknown",
                      is_lasting
                          ? concat("it is not known which pods hold GPUs, so no GPU changes its mode or owner and "
                                   "no repair begins: ",
                                   why, "; check that the kubelet runs, or set kubeletRoot to its --root-dir")
                          : "");
}

/// Asks again whenever a runtime or the kubelet has started, as only a restart changes what a runtime does.
void ClusterObserver::observe_runtime() {
  const auto& arguments = agent_.arguments;
  const auto sockets = arguments.has("runtime-socket") ? arguments.values("runtime-socket") : usual_runtime_sockets();
  auto identity = identity_of(agent_.kubelet_socket);
  for (const auto& socket : sockets) identity += " " + identity_of(socket);
  if (std::exchange(runtime_asked_for_, identity) == identity) return;
  auto runtime = ask_runtime(sockets, agent_.spec_dir);
  // A runtime that is restarting is most likely as it was.
  if (runtime.name.empty() && !runtime_.name.empty()) return runtime_asked_for_.clear();
  runtime_ = std::move(runtime);
  ++revision_;
}

/// Once in an agent's life, so that a runtime that ignores the change is not restarted for ever.
bool ClusterObserver::add_handlers() {
  if (runtime_.name.empty() || std::exchange(tried_handlers_, true)) return false;
  bool has_added = false;
  agent_.problems.attempt("NoHandlers", [&] { has_added = install_handlers(runtime_); });
  if (has_added) log_info("added handlers to " + runtime_.name);
  return has_added;
}

void ClusterObserver::fit_to_runtime(Config& config, bool has_gpus) const {
  const auto strategies = choose_strategies(config.strategies, runtime_);
  agent_.status.strategies = config.strategies = strategies.names;
  auto warning = strategies.warning;
  if (config.caps && !contains(config.strategies, "cdi-cri") && !contains(config.strategies, "cdi-annotations")) {
    config.caps = false;
    warning += concat(warning.empty() ? "" : "; ", "memory caps are off, as they need a CDI strategy");
  }
  if (warning.empty() || (has_gpus && is_listening(agent_.kubelet_socket)))
    agent_.problems.set("RuntimeMismatch", warning);
}

}  // namespace davit
