#include "health/checkup.h"

#include "base/event_fd.h"
#include "base/file.h"
#include "base/yaml.h"
#include "health/policy.h"
#include "health/reset.h"
#include "health/watcher.h"
#include "host/discover.h"
#include "host/processes.h"
#include "plan/select.h"

namespace davit {

Checkup check_up(const Host& host, const std::optional<Json>& config, const Settings& settings) {
  if (is_health_watched(settings)) return {read_health_state(settings), true, {}};
  HealthState stored;
  std::string damage;
  try {
    stored = read_health_state(settings);
  } catch (const Error& error) {
    damage = concat(error.what(), ", so the verdicts start afresh");
  }
  const EventFd news;
  Monitor monitor([&] { news.notify(); });
  HealthWatcher watcher(monitor, [&] { news.notify(); });
  const auto in_force = config.value_or(stored.config);
  watcher.reconcile(&host, true, in_force, settings);
  for (; !watcher.has_looked(); news.clear()) news.wait(std::chrono::seconds(1));
  watcher.reconcile(&host, true, in_force, settings);
  Checkup checkup{watcher.health_state(), false, damage.empty() ? watcher.problem() : damage};
  const auto samples = monitor.samples();
  for (const auto& gpu : host.gpus) {
    const auto* sample = samples.contains(gpu.uuid) ? samples.at(gpu.uuid).get() : nullptr;
    if (!sample || sample->is_asleep || sample->signals.crashed || sample->signals.status != 0)
      checkup.unseen.insert(gpu.uuid);
  }
  return checkup;
}

std::vector<const Gpu*> gpus_named(const Host& host, const Strings& names) {
  std::vector<const Gpu*> gpus;
  for (const auto& name : split(join(names, ","), ",")) {
    const auto device = find_device(host, name);
    if (!device && lower(name) != "all")
      throw BadInput(concat("this host has no GPU ", quote(name)), "see them with: davit gpus");
    for (const auto& gpu : host.gpus) {
      if (!device || device->gpu == &gpu) add_once(gpus, &gpu);
    }
  }
  return gpus;
}

Validation reset_and_return(const Host& host, const Strings& uuids, std::optional<Thoroughness> level,
                            const Settings& settings, const std::function<void(const std::string&)>& progress) {
  for (const auto& uuid : uuids) {
    add_verdict(settings, {uuid, uuid, kBeingReset, Action::kPerson, "`davit reset` is at work on it",
                           "wait; if that was cut short, run: davit reset " + uuid});
  }
  try {
    reset_gpus(host, uuids, settings);
  } catch (const Error&) {
    for (const auto& uuid : uuids) end_verdict(settings, uuid, kBeingReset);
    throw;
  }
  progress("the reset is done");
  auto validation =
      level ? validate(discover(settings, Freshness::kFresh), uuids, *level, settings, progress) : Validation();
  for (const auto& uuid : uuids) {
    if (const auto failure = validation.failures.find(uuid); failure != validation.failures.end()) {
      add_verdict(settings, {uuid, uuid, kValidationFailed, Action::kPerson, "after a reset, " + failure->second, {}});
      end_verdict(settings, uuid, kBeingReset);
    } else {
      clear_verdicts(settings, uuid, ClearedBy::kRepair);
    }
  }
  return validation;
}

Json read_health_config(const Path& path) {
  const auto text = read_file(path, kMiB);
  if (!text) throw BadInput("there is no file " + path, "correct its name");
  const auto file = parse_yaml(*text, path);
  const auto own = file.is_null() ? ConfigValue{file, path} : ConfigValue{file, path}.field("davit");
  if (!own.is_set() && !file.is_null() && !file.contains("version"))
    throw BadInput(path + " has no section `davit`", "start it with: davit: {health: ...}");
  Json config = own.is_set() ? own.field("health").json : Json();
  HealthPolicy::read({config, path + ": davit.health"});
  return config;
}

Strings uuids_to_reset(const Host& host, const std::vector<const Gpu*>& named) {
  Strings uuids;
  for (const auto* gpu : named) {
    const auto group = reset_group(host, *gpu);
    if (group.empty()) {
      throw Error(concat("GPU ", gpu->index, " cannot be reset: ",
                         gpu->problem.empty() ? "that needs nvidia-smi, and a whole card on Linux" : gpu->problem),
                  "reboot the host");
    }
    Strings indices;
    for (const auto* member : gpus_named(host, group)) indices.push_back(concat(member->index));
    if (std::ranges::any_of(gpus_named(host, group), [&](const Gpu* member) { return !contains(named, member); })) {
      throw Error(concat("GPU ", gpu->index, " can only be reset together with those that NVLink joins it to"),
                  "run: davit reset " + join(indices, " "));
    }
    uuids.push_back(gpu->uuid);
  }
  return uuids;
}

std::optional<Error> obstacle_to_validation(const Host& host, const Gpu& gpu, bool even_if_busy,
                                            const Settings& settings) {
  if (gpu.mig_enabled == true && gpu.mig_devices.empty())
    return Error("it is in MIG mode with no instance", "make some with: davit mig apply");
  if (even_if_busy || !gpu.problem.empty()) return std::nullopt;
  try {
    const auto processes = read_activity(host, {gpu.uuid}, settings).at(0).processes;
    if (!processes.empty()) return Error(process_label(processes[0].pid) + " uses it", "end that work, or add --force");
  } catch (const Error&) {  // the validation will say more
  }
  return std::nullopt;
}

}  // namespace davit
