#include "health/judge.h"

#include "host/nvml_signals_abi.h"

namespace davit {
namespace {

using Course = SignalRule::Course;

constexpr int64_t kSecondsInHour = 3600;
/// NVIDIA replaces a board from here on; its table holds 64.
constexpr int64_t kTooManyRetiredPages = 60;

/// The whole GPU if the scope names no device that is known.
Strings devices_in(const Gpu& gpu, MigScope scope) {
  Strings devices;
  for (const auto& mig : gpu.mig_devices) {
    if (mig.gpu_instance == scope.gpu_instance &&
        (scope.compute_instance < 0 || mig.compute_instance == scope.compute_instance))
      devices.push_back(mig.uuid);
  }
  return devices.empty() ? Strings{gpu.uuid} : devices;
}

}  // namespace

bool Judge::is_out(const std::string& gpu) const {
  return std::ranges::any_of(ledger_.verdicts, [&](const Verdict& verdict) {
    return verdict.gpu == gpu && verdict.action >= Action::kReset && is_own_fault(verdict.signal);
  });
}

bool Judge::has_verdict(const std::string& gpu, const std::string& signal) const {
  return std::ranges::any_of(ledger_.verdicts,
                             [&](const Verdict& one) { return one.gpu == gpu && one.signal == signal; });
}

void Judge::raise(const Gpu& gpu, const std::string& signal, const std::string& cause, MigScope scope) {
  const auto action = policy_.action_for(signal).value_or(Action::kIgnore);
  if (action == Action::kIgnore) return;
  const bool was_out = is_out(gpu.uuid);
  for (const auto& device : devices_in(gpu, scope))
    ledger_.add({gpu.uuid, device, signal, action, cause, next_step_for(signal, action, gpu.uuid)}, now_);
  if (!was_out && is_out(gpu.uuid)) count_failure(gpu);
}

void Judge::count_failure(const Gpu& gpu) {
  auto& failures = ledger_.gpus[gpu.uuid].failures;
  std::erase_if(failures, [&](int64_t time) { return time < now_ - policy_.failure_window.count(); });
  failures.push_back(now_);
  if (std::ssize(failures) < policy_.max_failures) return;
  happen(gpu, kKeepsFailing,
         concat("it has failed ", failures.size(), " times in ", (now_ - failures.front()) / 60 + 1, " min"));
}

void Judge::happen(const Gpu& gpu, const std::string& signal, const std::string& cause, MigScope scope) {
  raise(gpu, signal, cause.empty() ? std::string(signal_rule(signal)->meaning) : cause, scope);
  if (policy_.action_for(signal) == Action::kDegraded) ledger_.gpus[gpu.uuid].spells[signal] = {now_, now_};
}

void Judge::observe(const Gpu& gpu, const std::string& signal, bool is_there, const std::string& detail,
                    MigScope scope) {
  auto& spells = ledger_.gpus[gpu.uuid].spells;
  is_there &= policy_.action_for(signal) != Action::kIgnore;
  if (!is_there && !spells.contains(signal) && !has_verdict(gpu.uuid, signal)) return;
  auto& spell = spells.try_emplace(signal, Spell{now_}).first->second;
  spell.calm_since = is_there ? 0 : spell.calm_since ? spell.calm_since : now_;
  const auto& rule = *signal_rule(signal);
  if (is_there && (rule.course != Course::kSustained || now_ - spell.since >= policy_.sustain_for.count()))
    raise(gpu, signal, concat(rule.meaning, detail.empty() ? "" : ": ", detail), scope);
}

void Judge::observe_recovery(const Gpu& gpu, int64_t action) {
  observe(gpu, "driver-asks-reboot", action == nvml::kRecoverByReboot);
  observe(gpu, "driver-asks-reset", action == nvml::kRecoverByReset || action == nvml::kDrainAndReset);
  observe(gpu, kDrainPeers, action == nvml::kDrainPeers);
  observe(gpu, kRecoverImex, action == nvml::kRecoverImex);
}

// The bucket leaks the allowed rate and holds twice an hour's worth, so a burst is forgotten within an hour.
void Judge::observe_rate(const Gpu& gpu, const std::string& signal, std::optional<int64_t> count, int per_hour) {
  if (!count) return;
  const auto counted = static_cast<uint64_t>(*count);
  const auto limit = static_cast<uint64_t>(per_hour) * kSecondsInHour;  // levels are in 3600ths, to leak each second
  auto& meter = ledger_.gpus[gpu.uuid].meters.try_emplace(signal, Meter{counted, 0, now_}).first->second;
  const auto leaked = static_cast<uint64_t>(std::max<int64_t>(now_ - meter.time, 0)) * per_hour;
  auto level = counted < meter.count ? 0 : meter.level - std::min(meter.level, leaked);
  if (counted > meter.count)
    level = std::min(level + std::min<uint64_t>(counted - meter.count, UINT32_MAX) * kSecondsInHour, 2 * limit);
  if (counted != meter.count) meter = {counted, level, now_};
  observe(gpu, signal, level > limit, concat("over ", per_hour, " an hour"));
}

void Judge::read_memory(const Gpu& gpu, const Json& signals, MigScope suspect) {
  if (const auto count = number_at(signals, {"uncorrected_errors"})) {
    const auto known = std::exchange(ledger_.gpus[gpu.uuid].meters["ecc-uncorrectable"].count, *count);
    if (std::cmp_greater(*count, known)) happen(gpu, "ecc-uncorrectable", {}, suspect);
  }
  observe_rate(gpu, "ecc-rate", number_at(signals, {"corrected_errors"}), policy_.corrected_errors_per_hour);
  if (const auto& rows = at(signals, {"remapped_rows"}); rows.is_object()) {
    observe(gpu, "remap-pending", at(rows, {"pending"}) != 0);
    observe(gpu, "remap-failed", at(rows, {"failed"}) != 0);
  }
  if (const auto& pages = at(signals, {"retired_pages"}); pages.is_object()) {
    observe(gpu, "retirement-pending", at(pages, {"pending"}) != 0);
    observe(gpu, "retirement-full", number_at(pages, {"count"}) >= kTooManyRetiredPages);
  }
  if (const auto& repair = at(signals, {"repair_pending"}); repair.is_object()) {
    const bool is_channel = at(repair, {"channel"}) != 0;
    observe(gpu, "repair-pending", is_channel || at(repair, {"tpc"}) != 0, is_channel ? "a memory channel" : "a TPC");
  }
  if (const auto flag = number_at(signals, {"sram_over_threshold"})) observe(gpu, "sram-threshold", *flag != 0);
  if (const auto flag = number_at(signals, {"unrepairable_memory"})) observe(gpu, "memory-unrepairable", *flag != 0);
}

void Judge::read_throttling(const Gpu& gpu, const Json& signals) {
  constexpr int64_t kIdleState = 8;
  const auto reasons = number_at(signals, {"throttle_reasons"});
  if (!reasons) return;
  // A GPU in an idle state has no work for the driver's own thermal limit to slow.
  const bool is_at_rest = number_at(signals, {"performance_state"}) >= kIdleState;
  const bool is_hot = (*reasons & (nvml::kHardwareThermal | (is_at_rest ? 0 : nvml::kSoftwareThermal))) != 0;
  observe(gpu, "thermal-throttle", is_hot);
  observe(gpu, "power-brake", (*reasons & nvml::kPowerBrake) || ((*reasons & nvml::kHardwareSlowdown) && !is_hot));
  observe(gpu, "power-cap", (*reasons & nvml::kPowerCap) != 0);
}

void Judge::read_signals(const Node& node, const Gpu& gpu, const Json& signals, MigScope suspect) {
  const bool crashed = signals.contains("crashed");
  const auto status = number_at(signals, {"status"}).value_or(nvml::kSuccess);
  // A GPU that has gone to another driver, or that this user may not open, is not at fault.
  if (status == nvml::kNotFound || status == nvml::kNoPermission) return;
  observe(gpu, "nvml-hang", false);
  observe(gpu, "gpu-lost", status == nvml::kGpuIsLost);
  observe(gpu, "nvml-error",
          crashed || (status != nvml::kSuccess && status != nvml::kGpuIsLost && status != nvml::kResetRequired),
          crashed ? "NVML crashes" : concat("NVML's error ", status));
  const auto action = number_at(signals, {"recovery_action"});
  if (status == nvml::kResetRequired && action != nvml::kRecoverByReboot) {
    observe_recovery(gpu, nvml::kRecoverByReset);
  } else if (action) {
    observe_recovery(gpu, *action);
  }
  read_memory(gpu, signals, suspect);
  read_throttling(gpu, signals);
  read_pcie_replays(gpu, signals);
  read_nvlinks(node, gpu, signals);
  read_fabric(gpu, signals);
}

void Judge::widen_orphans(const Node& node) {
  for (auto verdict : Verdicts(ledger_.verdicts)) {
    const auto gpu = std::ranges::find(node.gpus, verdict.gpu, &Gpu::uuid);
    if (verdict.action < Action::kReset || verdict.device == verdict.gpu || gpu == node.gpus.end() ||
        !gpu->problem.empty() || std::ranges::count(gpu->mig_devices, verdict.device, &MigDevice::uuid) > 0)
      continue;
    std::erase(ledger_.verdicts, verdict);
    verdict.device = verdict.gpu;
    ledger_.add(verdict, now_);
  }
}

void Judge::let_pass() {
  for (auto& [uuid, history] : ledger_.gpus) {
    std::erase_if(history.spells, [&, &uuid = uuid](const auto& item) {
      const auto& [signal, spell] = item;
      const auto* rule = signal_rule(signal);
      const bool is_slow = rule && rule->course != Course::kState && has_verdict(uuid, signal);
      const auto calm_needed = is_slow ? policy_.clear_after : 2 * policy_.interval;
      if (spell.calm_since == 0 || now_ - spell.calm_since < calm_needed.count()) return false;
      ledger_.end([&](const Verdict& verdict) { return verdict.gpu == uuid && verdict.signal == item.first; }, now_);
      return true;
    });
  }
}

void Judge::revise(const HealthPolicy& earlier) {
  for (auto verdict : Verdicts(ledger_.verdicts)) {
    const auto action = policy_.action_for(verdict.signal);
    if (!action || action == earlier.action_for(verdict.signal)) continue;
    auto& spells = ledger_.gpus[verdict.gpu].spells;
    if (signal_rule(verdict.signal)->course == Course::kEvent) {
      spells[verdict.signal] = {now_, now_};
      if (action != Action::kDegraded) spells.erase(verdict.signal);
    }
    if (action == Action::kIgnore) {
      ledger_.end([&](const Verdict& other) { return other == verdict; }, now_);
      continue;
    }
    verdict.action = *action;
    verdict.next_step = next_step_for(verdict.signal, *action, verdict.gpu);
    ledger_.add(verdict, now_);
  }
}

}  // namespace davit
