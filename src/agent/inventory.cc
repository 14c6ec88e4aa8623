#include "agent/inventory.h"

#include "agent/device_plugin/resources.h"
#include "base/file.h"
#include "host/driver_lock.h"
#include "host/runtime_pm.h"

namespace davit {

void Inventory::suspend(const std::string& reason) {
  live_ = may_load_driver_ = false;
  problem_ = reason;
  expire();
  answer_ = {};
  if (!host_) return;
  for (auto& gpu : host_->gpus) gpu.problem = reason;
}

void Inventory::ask(Settings settings, const std::string& fingerprint) {
  // Only at the start: a module that goes later was unloaded by someone who means to replace it.
  if (!std::exchange(may_load_driver_, false) && fingerprint.empty()) settings.load_modules = false;
  // An answer wakes the loop, which must not turn into asking without pause.
  const bool is_repeated = std::exchange(asked_fingerprint_, fingerprint) == fingerprint && live_;
  asked_at_ = std::max(Clock::now(), is_repeated ? asked_at_ + std::chrono::seconds(1) : Clock::time_point());
  const bool is_routine =
      !std::exchange(store_is_due_, false) && is_repeated && due_ != Clock::time_point() && problem_.empty();
  const auto known = is_routine && host_ ? std::optional(host_->driver) : std::nullopt;
  due_ = Clock::time_point::max();
  // Until it is live the loop waits for the answer, and pods start as well with files that are mounted one by one.
  const bool is_urgent = !live_;
  std::packaged_task<std::optional<Refreshed>()> task(
      [settings, fingerprint, is_urgent, known]() -> std::optional<Refreshed> {
        const DriverLock claim(settings);
        // Finding that the module has gone opens nothing.
        if (!claim.is_granted() && (!fingerprint.empty() || settings.load_modules)) return std::nullopt;
        return known ? recheck_host(settings, *known) : refresh_host(settings, is_urgent);
      });
  answer_ = task.get_future();
  asker_ = std::jthread([task = std::move(task), start = asked_at_, wake = live_ ? wake_ : nullptr]() mutable {
    std::this_thread::sleep_until(start);
    task();
    if (wake) wake();
  });
}

bool Inventory::take_answer(const Settings& settings) {
  try {
    auto answer = answer_.get();
    if (!answer) {
      if (!live_) problem_ = "another process has paused the use of the driver";
      expire();
      return !live_;
    }
    fingerprint_ = asked_fingerprint_;
    auto& refreshed = *answer;
    store_is_due_ = refreshed.store_is_put_off;
    auto problems = std::move(refreshed.warnings);
    for (const auto& failure : refreshed.failures) problems.push_back(one_line(failure));
    for (const auto& gpu : refreshed.host.gpus) {
      if (!gpu.problem.empty()) problems.push_back(concat("GPU ", gpu.index, " cannot be used: ", gpu.problem));
      if (gpu.licensed == false) {
        problems.push_back(concat("vGPU ", gpu.index, " has no licence; check nvidia-gridd and its client token"));
      }
    }
    // NVML does not describe a sick GPU, which must keep its resource and its labels.
    for (auto& gpu : refreshed.host.gpus) {
      if (!host_ || is_healthy(refreshed.host, gpu) || gpu.licensed == false) continue;
      const auto known = std::ranges::find(host_->gpus, gpu.pci_bus_id, &Gpu::pci_bus_id);
      if (known == host_->gpus.end()) continue;
      known->problem = gpu.problem.empty() ? "NVML does not answer" : gpu.problem;
      known->index = gpu.index;
      gpu = *known;
    }
    host_ = std::move(refreshed.host);
    problem_ = join(problems, "; ");
    live_ = true;
  } catch (const Error& error) {
    fingerprint_ = asked_fingerprint_;
    const bool no_gpu = !host_ && fingerprint_.empty() && !has_nvidia_gpu_on_bus(settings);
    suspend(no_gpu ? "" : one_line(error));
    due_ = Clock::time_point::max();
  }
  return true;
}

bool Inventory::update(const Settings& settings, std::chrono::seconds interval) {
  using namespace std::chrono_literals;
  const auto& fingerprint = seen_fingerprint_ = driver_fingerprint(settings);
  // A reset or a change of MIG mode need not show in the fingerprint.
  const auto pause = read_value(driver_lock_path(settings));
  if (fingerprint != fingerprint_ || pause != last_pause_) {
    if (!std::exchange(is_outdated_, true)) retry_ = 1s;
    if (!answer_.valid() || pause != last_pause_) expire();
    last_pause_ = pause;
  }
  if (!answer_.valid()) {
    if (Clock::now() < due_) return false;
    // Asking only because time has passed would keep a laptop's GPU awake.
    if (due_ != Clock::time_point() && live_ && host_ && problem_.empty() && can_all_sleep(host_->gpus, settings)) {
      due_ = Clock::now() + interval;
      return false;
    }
    ask(settings, fingerprint);
  }
  if (live_ && answer_.wait_for(0s) != std::future_status::ready) return false;
  const bool is_new = take_answer(settings);
  if (due_ != Clock::time_point::max()) {  // it has expired since it was asked for
    if (live_) ask(settings, fingerprint);
    return is_new;
  }
  is_outdated_ = fingerprint != fingerprint_;
  // A driver that is being installed has its module some time before its libraries.
  const bool working =
      live_ && host_ && std::ranges::any_of(host_->gpus, [&](auto& gpu) { return is_healthy(*host_, gpu); });
  due_ = Clock::now() + (working ? interval : retry_);
  retry_ = working ? 1s : std::min(retry_ * 2, std::chrono::seconds(60));
  if (is_outdated_ && wake_) wake_();
  if (store_is_due_ && live_) ask(settings, fingerprint);
  return true;
}

}  // namespace davit
