#include "health/evaluator.h"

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

bool HealthEvaluator::is_out(const std::string& gpu) const {
  return std::ranges::any_of(health_state_.verdicts, [&](const Verdict& verdict) {
    return verdict.gpu == gpu && verdict.action >= Action::kReset && is_own_fault(verdict.signal);
  });
}

bool HealthEvaluator::has_verdict(const std::string& gpu, const std::string& signal) const {
  return std::ranges::any_of(health_state_.verdicts,
                             [&](const Verdict& one) { return one.gpu == gpu && one.signal == signal; });
}

void HealthEvaluator::raise(const Gpu& gpu, const std::string& signal, const std::string& cause, MigScope scope) {
  const auto action = policy_.action_for(signal).value_or(Action::kIgnore);
  if (action == Action::kIgnore) return;
  const bool was_out = is_out(gpu.uuid);
  for (const auto& device : devices_in(gpu, scope))
    health_state_.add({gpu.uuid, device, signal, action, cause, next_step_for(signal, action, gpu.uuid)}, now_);
  if (!was_out && is_out(gpu.uuid)) count_failure(gpu);
}

void HealthEvaluator::count_failure(const Gpu& gpu) {
  auto& failures = health_state_.gpus[gpu.uuid].failures;
  std::erase_if(failures, [&](int64_t time) { return time < now_ - policy_.failure_window.count(); });
  failures.push_back(now_);
  if (std::ssize(failures) < policy_.max_failures) return;
  happen(gpu, kKeepsFailing,
         concat("it has failed ", failures.size(), " times in ", (now_ - failures.front()) / 60 + 1, " min"));
}

void HealthEvaluator::happen(const Gpu& gpu, const std::string& signal, const std::string& cause, MigScope scope) {
  raise(gpu, signal, cause.empty() ? std::string(signal_rule(signal)->meaning) : cause, scope);
  if (policy_.action_for(signal) == Action::kDegraded) health_state_.gpus[gpu.uuid].episodes[signal] = {now_, now_};
}

void HealthEvaluator::observe(const Gpu& gpu, const std::string& signal, bool is_there, const std::string& detail,
                              MigScope scope) {
  auto& episodes = health_state_.gpus[gpu.uuid].episodes;
  is_there &= policy_.action_for(signal) != Action::kIgnore;
  if (!is_there && !episodes.contains(signal) && !has_verdict(gpu.uuid, signal)) return;
  auto& episode = episodes.try_emplace(signal, Episode{now_}).first->second;
  episode.calm_since = is_there ? 0 : episode.calm_since ? episode.calm_since : now_;
  const auto& rule = *signal_rule(signal);
  if (is_there && (rule.course != Course::kSustained || now_ - episode.since >= policy_.sustain_for.count()))
    raise(gpu, signal, concat(rule.meaning, detail.empty() ? "" : ": ", detail), scope);
}

void HealthEvaluator::observe_recovery(const Gpu& gpu, int64_t action) {
  observe(gpu, "driver-asks-reboot", action == nvml::kRecoverByReboot);
  observe(gpu, "driver-asks-reset", action == nvml::kRecoverByReset || action == nvml::kDrainAndReset);
  observe(gpu, kDrainPeers, action == nvml::kDrainPeers);
  observe(gpu, kRecoverImex, action == nvml::kRecoverImex);
}

// The bucket leaks the allowed rate and holds twice an hour's worth, so a burst is forgotten within an hour.
void HealthEvaluator::observe_rate(const Gpu& gpu, const std::string& signal, std::optional<int64_t> count,
                                   int per_hour) {
  if (!count) return;
  const auto counted = static_cast<uint64_t>(*count);
  const auto limit = static_cast<uint64_t>(per_hour) * kSecondsInHour;  // levels are in 3600ths, to leak each second
  auto& meter = health_state_.gpus[gpu.uuid].meters.try_emplace(signal, Meter{counted, 0, now_}).first->second;
  const auto leaked = static_cast<uint64_t>(std::max<int64_t>(now_ - meter.time, 0)) * per_hour;
  auto level = counted < meter.count ? 0 : meter.level - std::min(meter.level, leaked);
  if (counted > meter.count)
    level = std::min(level + std::min<uint64_t>(counted - meter.count, UINT32_MAX) * kSecondsInHour, 2 * limit);
  if (counted != meter.count) meter = {counted, level, now_};
  observe(gpu, signal, level > limit, concat("over ", per_hour, " an hour"));
}

void HealthEvaluator::read_memory(const Gpu& gpu, const HealthSignals& signals, MigScope suspect) {
  if (const auto count = signals.uncorrected_errors) {
    const auto known = std::exchange(health_state_.gpus[gpu.uuid].meters["ecc-uncorrectable"].count, *count);
    if (std::cmp_greater(*count, known)) happen(gpu, "ecc-uncorrectable", {}, suspect);
  }
  observe_rate(gpu, "ecc-rate", signals.corrected_errors, policy_.corrected_errors_per_hour);
  if (const auto& rows = signals.remapped_rows) {
    observe(gpu, "remap-pending", rows->pending != 0);
    observe(gpu, "remap-failed", rows->failed != 0);
  }
  if (const auto& pages = signals.retired_pages) {
    observe(gpu, "retirement-pending", pages->pending != 0);
    observe(gpu, "retirement-full", pages->count >= kTooManyRetiredPages);
  }
  if (const auto& repair = signals.repair_pending)
    observe(gpu, "repair-pending", repair->channel || repair->tpc, repair->channel ? "a memory channel" : "a TPC");
  if (const auto flag = signals.sram_over_threshold) observe(gpu, "sram-threshold", *flag != 0);
  if (const auto flag = signals.unrepairable_memory) observe(gpu, "memory-unrepairable", *flag != 0);
}

void HealthEvaluator::read_throttling(const Gpu& gpu, const HealthSignals& signals) {
  constexpr int64_t kIdleState = 8;
  const auto reasons = signals.throttle_reasons;
  if (!reasons) return;
  // A GPU in an idle state has no work for the driver's own thermal limit to slow.
  const bool is_at_rest = signals.performance_state >= kIdleState;
  const bool is_hot = (*reasons & (nvml::kHardwareThermal | (is_at_rest ? 0 : nvml::kSoftwareThermal))) != 0;
  observe(gpu, "thermal-throttle", is_hot);
  observe(gpu, "power-brake", (*reasons & nvml::kPowerBrake) || ((*reasons & nvml::kHardwareSlowdown) && !is_hot));
  observe(gpu, "power-cap", (*reasons & nvml::kPowerCap) != 0);
}

void HealthEvaluator::read_signals(const Host& host, const Gpu& gpu, const HealthSignals& signals, MigScope suspect) {
  const bool crashed = signals.crashed;
  const auto status = signals.status;
  // A GPU that has gone to another driver, or that this user may not open, is not at fault.
  if (status == nvml::kNotFound || status == nvml::kNoPermission) return;
  observe(gpu, "nvml-hang", false);
  observe(gpu, "gpu-lost", status == nvml::kGpuIsLost);
  observe(gpu, "nvml-error",
          crashed || (status != nvml::kSuccess && status != nvml::kGpuIsLost && status != nvml::kResetRequired),
          crashed ? "NVML crashes" : concat("NVML's error ", status));
  const auto action = signals.recovery_action;
  if (status == nvml::kResetRequired && action != nvml::kRecoverByReboot) {
    observe_recovery(gpu, nvml::kRecoverByReset);
  } else if (action) {
    observe_recovery(gpu, *action);
  }
  read_memory(gpu, signals, suspect);
  read_throttling(gpu, signals);
  read_pcie_replays(gpu, signals);
  read_nvlinks(host, gpu, signals);
  read_fabric(gpu, signals);
}

void HealthEvaluator::widen_orphans(const Host& host) {
  for (auto verdict : Verdicts(health_state_.verdicts)) {
    const auto gpu = std::ranges::find(host.gpus, verdict.gpu, &Gpu::uuid);
    if (verdict.action < Action::kReset || verdict.device == verdict.gpu || gpu == host.gpus.end() ||
        !gpu->problem.empty() || std::ranges::count(gpu->mig_devices, verdict.device, &MigDevice::uuid) > 0)
      continue;
    std::erase(health_state_.verdicts, verdict);
    verdict.device = verdict.gpu;
    health_state_.add(verdict, now_);
  }
}

void HealthEvaluator::let_pass(bool ends_states_at_once) {
  for (auto& [uuid, history] : health_state_.gpus) {
    std::erase_if(history.episodes, [&, &uuid = uuid](const auto& item) {
      const auto& [signal, episode] = item;
      const auto* rule = signal_rule(signal);
      const bool is_slow = rule && rule->course != Course::kState && has_verdict(uuid, signal);
      const auto calm_needed =
          is_slow ? policy_.clear_after
                  : (ends_states_at_once && rule && rule->course == Course::kState ? 0 : 2) * policy_.interval;
      if (episode.calm_since == 0 || now_ - episode.calm_since < calm_needed.count()) return false;
      health_state_.end([&](const Verdict& verdict) { return verdict.gpu == uuid && verdict.signal == item.first; },
                        now_);
      return true;
    });
  }
}

void HealthEvaluator::revise(const HealthPolicy& earlier) {
  for (auto verdict : Verdicts(health_state_.verdicts)) {
    const auto action = policy_.action_for(verdict.signal);
    if (!action || action == earlier.action_for(verdict.signal)) continue;
    auto& episodes = health_state_.gpus[verdict.gpu].episodes;
    if (signal_rule(verdict.signal)->course == Course::kEvent) {
      episodes[verdict.signal] = {now_, now_};
      if (action != Action::kDegraded) episodes.erase(verdict.signal);
    }
    if (action == Action::kIgnore) {
      health_state_.end([&](const Verdict& other) { return other == verdict; }, now_);
      continue;
    }
    verdict.action = *action;
    verdict.next_step = next_step_for(verdict.signal, *action, verdict.gpu);
    health_state_.add(verdict, now_);
  }
}

}  // namespace davit
