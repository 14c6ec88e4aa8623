#include "health/checkup.h"

#include "cluster/bell.h"
#include "health/reset.h"
#include "health/watcher.h"
#include "host/discover.h"
#include "plan/select.h"

namespace davit {

Checkup check_up(const Node& node, const std::optional<Json>& config, const Settings& settings) {
  if (is_health_watched(settings)) return {read_ledger(settings), true, {}};
  Ledger stored;
  std::string damage;
  try {
    stored = read_ledger(settings);
  } catch (const Error& error) {
    damage = concat(error.what(), ", so the verdicts start afresh");
  }
  const Bell news;
  Monitor monitor([&] { news.ring(); });
  HealthWatcher watcher(monitor, [&] { news.ring(); });
  const auto in_force = config.value_or(stored.config);
  watcher.follow(&node, true, in_force, settings);
  for (; !watcher.has_looked(); news.clear()) news.wait(std::chrono::seconds(1));
  watcher.follow(&node, true, in_force, settings);
  Checkup checkup{watcher.ledger(), false, damage.empty() ? watcher.problem() : damage};
  const auto samples = monitor.samples();
  for (const auto& gpu : node.gpus) {
    if (!samples.contains(gpu.uuid) || number_at(samples.at(gpu.uuid)->signals, {"status"}) != 0)
      checkup.unseen.insert(gpu.uuid);
  }
  return checkup;
}

std::vector<const Gpu*> gpus_named(const Node& node, const Strings& names) {
  std::vector<const Gpu*> gpus;
  for (const auto& name : split(join(names, ","), ",")) {
    const auto device = find_device(node, name);
    if (!device && lower(name) != "all")
      throw BadInput(concat("this host has no GPU ", quote(name)), "see them with: davit gpus");
    for (const auto& gpu : node.gpus) {
      if (!device || device->gpu == &gpu) add_once(gpus, &gpu);
    }
  }
  return gpus;
}

Validation reset_and_return(const Node& node, const Strings& uuids, std::optional<Thoroughness> level,
                            const Settings& settings, const std::function<void(const std::string&)>& progress) {
  for (const auto& uuid : uuids) {
    add_verdict(settings, {uuid, uuid, kBeingReset, Action::kPerson, "`davit reset` is at work on it",
                           "wait; if that was cut short, run: davit reset " + uuid});
  }
  try {
    reset_gpus(node, uuids, settings);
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

}  // namespace davit
