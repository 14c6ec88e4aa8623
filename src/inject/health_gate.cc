#include "inject/health_gate.h"

#include "health/beacon.h"
#include "health/policy.h"
#include "plan/plan.h"

namespace davit {
namespace {

std::string variable_for(std::string index) {
  std::ranges::replace(index, ':', '_');
  return "DAVIT_CDI_DEVICE_" + index;
}

/// One start's view of the verdicts.
class Gate {
 public:
  Gate(const HealthReport& health, bool allow_unhealthy, Strings& warnings)
      : health_(health), allow_unhealthy_(allow_unhealthy), warnings_(warnings) {}

  /// Whether the container gets the device. Throws if it does not, though it named it.
  bool admits(const ScreenedDevice& device, bool is_named) {
    const auto name = concat("GPU ", device.index, " (", device.uuid, ")");
    auto verdicts = health_.verdicts;
    std::erase_if(verdicts, [&](const Verdict& one) { return one.device != device.uuid && one.device != device.gpu; });
    const auto* worst = allow_unhealthy_ ? nullptr : worst_stop(verdicts);
    if (worst) {
      const auto why = concat(name, " is out of service (", name_of(worst->action), "): ", worst->cause);
      if (is_named) throw refusal(why, *worst);
      if (!first_left_out_) first_left_out_ = refusal("no GPU is left for all: " + why, *worst);
      add_once(warnings_, concat("GPU ", device.index, " is left out: ", worst->cause, "; ", worst->next_step));
      return false;
    }
    for (const auto& one : verdicts)
      add_once(warnings_, concat(name, " is given, though it is ", name_of(one.action), ": ", one.cause));
    if (const auto why = health_.unknown.find(device.gpu); why != health_.unknown.end() && verdicts.empty())
      add_once(warnings_, concat(name, " is given, though its health is unknown: ", why->second));
    has_admitted_ = true;
    return true;
  }

  /// Throws if every device was left out.
  void finish() const {
    if (first_left_out_ && !has_admitted_) throw Error(*first_left_out_);
  }

 private:
  static const Verdict* worst_stop(const Verdicts& verdicts) {
    const Verdict* worst = nullptr;
    for (const auto& verdict : verdicts) {
      if (stops_start(verdict) && (!worst || verdict.action > worst->action)) worst = &verdict;
    }
    return worst;
  }

  static Error refusal(const std::string& why, const Verdict& verdict) {
    return Error(why, verdict.next_step + "; for diagnosis outside Kubernetes, set DAVIT_ALLOW_UNHEALTHY=1");
  }

  const HealthReport& health_;
  const bool allow_unhealthy_;
  Strings& warnings_;
  bool has_admitted_ = false;
  std::optional<Error> first_left_out_;
};

ScreenedDevice identity_of(const Selected& device) { return {device.index(), device.uuid(), device.gpu->uuid, {}}; }

}  // namespace

bool stops_start(const Verdict& verdict) {
  return verdict.action >= Action::kReset && is_own_fault(verdict.signal) && verdict.signal != "nvml-hang" &&
         verdict.signal != "nvml-error";
}

bool allows_unhealthy(const Container& container) {
  return !container.pod && container.variable("DAVIT_ALLOW_UNHEALTHY") == "1";
}

HealthReport read_health_for_start(const Settings& settings, Strings& warnings) {
  HealthReport health;
  try {
    health = read_health(settings);
    const auto watch = read_watch(settings).value_or(HealthWatch());
    for (const auto& [uuid, sight] : watch.gpus) {
      const auto why = watch.why_unknown(uuid);
      if (!why.empty() && why != kAsleep && why != kNotYetSampled) health.unknown[uuid] = why;
    }
  } catch (const Error& error) {
    warnings.push_back("the GPUs' health is unknown: " + one_line(error));
  }
  return health;
}

Host screen_host(Host host, const HealthReport& health, Request& request) {
  auto known = health;
  for (auto& gpu : host.gpus) {
    if (gpu.problem.empty() || !gpu.minor || !(gpu.nvml_failed || request.allow_unhealthy)) continue;
    known.unknown[gpu.uuid] = std::exchange(gpu.problem, {});
  }
  Gate gate(known, request.allow_unhealthy, request.warnings);
  for (const auto& name : request.devices) {
    if (const auto device = find_device(host, name)) gate.admits(identity_of(*device), true);
  }
  if (!contains(request.devices, "all")) return host;
  const auto screen = [&](const Selected& device) {
    if (!gate.admits(identity_of(device), false)) request.left_out.push_back(device.uuid());
  };
  for (const auto& gpu : host.gpus) {
    if (gpu.mig_devices.empty()) screen({&gpu});
    for (const auto& mig : gpu.mig_devices) screen({&gpu, &mig});
  }
  gate.finish();
  return host;
}

Host host_for_spec(Host host, const Settings& settings) {
  if (std::ranges::all_of(host.gpus, [](const Gpu& gpu) { return gpu.problem.empty(); })) return host;
  Strings warnings;
  const auto health = read_health_for_start(settings, warnings);
  for (auto& gpu : host.gpus) {
    const auto is_stop = [&](const Verdict& verdict) { return verdict.device == gpu.uuid && stops_start(verdict); };
    const auto is_node = [&](const DeviceNode& node) { return node.owner == gpu.pci_bus_id; };
    if (std::ranges::any_of(host.devices, is_node) &&
        (gpu.nvml_failed || std::ranges::any_of(health.verdicts, is_stop)))
      gpu.problem.clear();
  }
  return host;
}

void screen_in_hook(RootEdits& edits, const Host& host, const std::vector<Selected>& devices,
                    const Settings& settings) {
  for (const auto& device : devices) {
    if (device.uuid().empty()) continue;
    auto screened = identity_of(device);
    for (const auto& node : nodes_of(host, device, kAllCapabilities)) screened.nodes.push_back(node.path);
    add_once(edits.screened, screened);
    edits.state_dir = settings.state_dir;
  }
}

std::string naming_variable(const Selected& device) { return concat(variable_for(device.index()), "=", device.uuid()); }

void screen_devices(Rootfs& rootfs, const RootEdits& edits, const std::map<std::string, std::string>& env,
                    bool allow_unhealthy) {
  if (edits.screened.empty()) return;
  Settings settings;
  settings.host_root = parent_of(edits.proc);
  settings.state_dir = edits.state_dir;
  Strings warnings, kept, unwanted;
  const auto health = read_health_for_start(settings, warnings);
  if (health.verdicts.empty() && health.unknown.empty() && warnings.empty()) return;
  Gate gate(health, allow_unhealthy, warnings);
  for (const auto& device : edits.screened) {
    if (!std::ranges::all_of(device.nodes, [&](const Path& node) { return bool(rootfs.root().find(node)); })) continue;
    auto& nodes = gate.admits(device, env.contains(variable_for(device.index))) ? kept : unwanted;
    nodes = nodes + device.nodes;
  }
  gate.finish();
  for (const auto& warning : warnings) rootfs.log().warn(warning);
  for (const auto& node : unwanted) {
    if (!contains(kept, node)) rootfs.remove_device(node);
  }
}

}  // namespace davit
