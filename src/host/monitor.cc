#include "host/monitor.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/event_fd.h"
#include "base/file.h"
#include "base/process.h"
#include "host/driver_lock.h"
#include "host/nvml_usage_abi.h"
#include "host/programs.h"
#include "host/runtime_pm.h"

namespace davit {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

/// What the monitor's thread does, from `watch` to `release`. It sleeps until something happens or is due.
class Monitor::Session {
 public:
  Session(Monitor& monitor, Host host, NvmlLibrary nvml, Strings gpus, Settings settings, milliseconds interval)
      : monitor_(monitor),
        host_(std::move(host)),
        nvml_(std::move(nvml)),
        gpus_(std::move(gpus)),
        settings_(std::move(settings)),
        interval_(interval) {}

  void run(const std::stop_token& token) {
    const std::stop_callback on_stop(token, [this] { stop_.notify(); });
    for (milliseconds backoff = 250ms, rest{}; !stop_.wait(rest);) {
      const auto began = Clock::now();
      auto end = End::kDied;
      try {
        end = should_rest() ? rest_gpus() : run_child();
      } catch (const std::exception&) {  // out of processes or descriptors, for now
      }
      if (end != End::kRetry) mark_looked();
      if (news_due_ != kNever) tell();
      if (Clock::now() - began > 1min) backoff = 250ms;
      rest = end == End::kDied      ? std::exchange(backoff, std::min<milliseconds>(backoff * 2, 1min))
             : end == End::kResting ? interval_
                                    : 200ms;
    }
  }

 private:
  enum class End { kLetGo, kRetry, kDied, kResting };
  static constexpr auto kNever = Clock::time_point::max();
  /// How long a round waits for its slowest GPU.
  static constexpr auto kRoundTimeout = 300ms;
  static constexpr auto kLeastBetweenNews = 100ms;
  static constexpr size_t kMostXids = 1000;
  /// The driver suspends a GPU some seconds after its last use. One that is still awake after this has another user.
  static constexpr auto kTimeToFallAsleep = 30s;
  /// A display server that is not shown on the GPU keeps a few MiB of it.
  static constexpr double kIdleBytes = 64 * kMiB;

  bool has_module() const { return exists(settings_.on_host("proc/driver/nvidia/version")); }

  bool should_rest() {
    if (!are_all_asleep(host_.gpus, settings_)) return Clock::now() < rest_until_;
    rest_until_ = {};  // whoever wakes them has work for them
    return true;
  }

  End rest_gpus() {
    const auto now = Clock::now();
    const std::lock_guard lock(monitor_.mutex_);
    for (const auto& gpu : gpus_) monitor_.samples_[gpu] = std::make_shared<GpuSample>(GpuSample{{}, {}, now, true});
    monitor_.silent_.clear();
    tell_by(now);
    return End::kResting;
  }

  /// Whether only this monitor keeps the GPUs awake. Rates take two samples, so the first never says so.
  bool keeps_idle_gpus_awake() const {
    const auto samples = monitor_.samples();
    const auto is_idle = [&](const std::string& gpu) {
      if (!samples.contains(gpu)) return false;
      const auto& usage = samples.at(gpu)->usage;
      return usage.seconds > 0 && reading_of(usage.readings, "gpu_percent") == 0 &&
             reading_of(usage.readings, "memory_used_bytes").value_or(kIdleBytes) < kIdleBytes;
    };
    return std::ranges::all_of(gpus_, is_idle) && can_all_sleep(host_.gpus, settings_);
  }

  End run_child() {
    const DriverLock claim(settings_);
    ::inotify_add_watch(pauses_.get(), driver_lock_path(settings_).c_str(), IN_MODIFY);
    if (!claim.is_granted()) return End::kLetGo;
    // NVML would load again a module that someone has just unloaded.
    if (had_module_ && !has_module()) return tell_by(Clock::now()), End::kDied;

    if (Clock::now() >= retry_at_) left_out_.clear();
    Strings argv = {nvml_program(), "monitor", nvml_.path, concat(interval_.count())};
    overdue_.clear();
    in_round_.clear();
    for (const auto& gpu : gpus_) {
      if (left_out_.contains(gpu)) continue;
      argv.push_back(nvml_name(host_, gpu));
      overdue_[gpu] = Clock::now() + interval_ + nvml_.start_timeout;
    }
    // An arena for each GPU's thread would only cost memory.
    Strings env = {library_path_variable(nvml_.folders), "MALLOC_ARENA_MAX=1"};
    if (monitor_.wants_extras_) env.push_back(concat(nvml::kExtrasVariable, "=1"));
    Child child(argv, env, Child::Stderr::kDiscarded);
    child_began_ = Clock::now();
    last_error_.clear();
    const auto end = listen(child.output(), claim);
    if (end == End::kDied) count_death(child.finish(200ms));
    return end;
  }

  /// One death may be somebody's `kill`, and the next child makes up for it.
  void count_death(int status) {
    if (++deaths_ < 2) return;
    const std::lock_guard lock(monitor_.mutex_);
    monitor_.failure_ =
        "davit-nvml, which samples the GPUs, keeps " + (!last_error_.empty() ? "failing: " + last_error_
                                                        : status > 128 ? concat("crashing with signal ", status - 128)
                                                                       : concat("ending with status ", status));
    tell_by(Clock::now());
  }

  /// NVML has started, so no GPU needs the time for that any more. The inventory has waited once for those that hang.
  void note_start() {
    for (const auto& gpu : host_.gpus) {
      const auto limit = overdue_.find(gpu.uuid);
      if (limit != overdue_.end()) limit->second = Clock::now() + (gpu.is_hung ? 2 : 3) * nvml_.timeout;
    }
  }

  End listen(const Fd& output, const DriverLock& claim) {
    const auto left_out_before = left_out_.size();
    for (std::string unread;;) {
      const auto due = std::min({find_silent(), news_due_, left_out_.empty() ? kNever : retry_at_, Clock::now() + 1h});
      pollfd waits[] = {{output.get(), POLLIN, 0}, {stop_.fd(), POLLIN, 0}, {pauses_.get(), POLLIN, 0}};
      ::poll(waits, std::size(waits),
             static_cast<int>(std::max(std::chrono::ceil<milliseconds>(due - Clock::now()), 0ms).count()));
      reap_killed_processes();  // while this child lives, no other may start for days
      char chunk[16384];
      while (waits[2].revents && ::read(pauses_.get(), chunk, sizeof chunk) > 0) {
      }
      // Without inotify, a pause is still noticed at the next sample.
      if (waits[1].revents || !claim.is_granted()) return End::kLetGo;
      if (waits[0].revents) {
        const auto count = TEMP_FAILURE_RETRY(::read(output.get(), chunk, sizeof chunk));
        if (count <= 0 || unread.size() > kMiB) return left_out_.size() > left_out_before ? End::kRetry : End::kDied;
        unread.append(chunk, count);
        for (size_t end = 0; (end = unread.find('\n')) != std::string::npos; unread.erase(0, end + 1))
          take(Json::parse(std::string_view(unread).substr(0, end), nullptr, false));
      }
      if (Clock::now() >= news_due_) {
        tell();
        if (keeps_idle_gpus_awake()) rest_until_ = Clock::now() + kTimeToFallAsleep;
        if (Clock::now() < rest_until_) return End::kResting;
      }
      if (!left_out_.empty() && Clock::now() >= retry_at_) return End::kRetry;
    }
  }

  void take(const Json& message) {
    if (message.contains("started")) note_start();
    if (message.contains("error")) last_error_ = string_at(message, {"error"});
    const auto gpu = string_at(message, {"uuid"});
    if (!overdue_.contains(gpu)) return;
    const auto now = Clock::now();
    const auto number = [&](const char* key) { return static_cast<int>(number_at(message, {key}).value_or(-1)); };
    const std::lock_guard lock(monitor_.mutex_);
    if (message.contains("xid")) {
      if (monitor_.xids_.size() == kMostXids) monitor_.xids_.erase(monitor_.xids_.begin());
      monitor_.xids_.push_back({gpu, number("xid"), number("gpu_instance"), number("compute_instance"), now});
      return tell_by(now);
    }
    auto sample = std::make_shared<GpuSample>(GpuSample{{}, {}, now});
    if (message.contains("crashed")) {
      left_out_.insert(gpu);
      retry_at_ = now + 12 * interval_;
      sample->signals.crashed = true;
    } else {
      message.at("signals").get_to(sample->signals);
      message.at("usage").get_to(sample->usage);
    }
    monitor_.samples_[gpu] = std::move(sample);
    monitor_.silent_.erase(gpu);
    overdue_[gpu] = now + interval_ + 3 * nvml_.timeout;
    if (now > child_began_ + interval_ / 2) {
      deaths_ = 0;
      monitor_.failure_.clear();
    }
    in_round_.insert(gpu);
    tell_by(all_are([&](auto& one) { return in_round_.contains(one) || left_out_.contains(one); })
                ? now
                : now + kRoundTimeout);
    monitor_.has_looked_ |= all_are([&](auto& one) { return monitor_.samples_.contains(one); });
  }

  /// But for the silent ones.
  template <typename Test>
  bool all_are(const Test& test) const {
    return std::ranges::all_of(gpus_, [&](const auto& gpu) { return test(gpu) || monitor_.silent_.contains(gpu); });
  }

  /// Returns when the next would be.
  Clock::time_point find_silent() {
    auto next = kNever;
    const std::lock_guard lock(monitor_.mutex_);
    for (const auto& [gpu, limit] : overdue_) {
      if (Clock::now() < limit) {
        next = std::min(next, limit);
      } else if (monitor_.silent_.insert(gpu).second) {
        monitor_.has_looked_ |= all_are([&](auto& one) { return monitor_.samples_.contains(one); });
        tell_by(Clock::now());
      }
    }
    return next;
  }

  void mark_looked() {
    const std::lock_guard lock(monitor_.mutex_);
    if (!std::exchange(monitor_.has_looked_, true)) tell_by(Clock::now());
  }

  void tell_by(Clock::time_point moment) {
    news_due_ = std::min(news_due_, std::max(moment, told_ + kLeastBetweenNews));
  }

  void tell() {
    told_ = Clock::now();
    news_due_ = kNever;
    in_round_.clear();
    monitor_.on_news_();
  }

  Monitor& monitor_;
  const Host host_;
  const NvmlLibrary nvml_;
  const Strings gpus_;
  const Settings settings_;
  const milliseconds interval_;
  const bool had_module_ = has_module();
  const EventFd stop_;
  const Fd pauses_{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  std::map<std::string, Clock::time_point> overdue_;  ///< when each GPU that the child has counts as silent
  std::set<std::string> in_round_;
  std::set<std::string> left_out_;  ///< those that crashed the child, until `retry_at_`
  Clock::time_point retry_at_;
  Clock::time_point child_began_;
  int deaths_ = 0;  ///< of children in a row, of which none saw a second round of samples
  std::string last_error_;
  Clock::time_point rest_until_;
  Clock::time_point told_;
  Clock::time_point news_due_ = kNever;
};

void Monitor::watch(const Host& host, const Settings& settings, milliseconds interval) {
  auto nvml = find_nvml(host.driver, settings);
  // NVML knows the devices of its start. Unified memory's major tells one load of the module from the next.
  auto key = concat(nvml.path, " ", host.driver.version, " ", interval.count(), wants_extras_ ? " extras" : "");
  for (const auto& device : host.devices) {
    if (device.role == DeviceNode::Role::kCompute) key += concat(" ", device.major);
  }
  Strings gpus;
  for (const auto& gpu : host.gpus) {
    if (!gpu.uuid.empty()) gpus.push_back(gpu.uuid);
    key += concat(" ", gpu.uuid, ",", gpu.minor.value_or(-1), ",", gpu.mig_instances);
  }
  if (key == watched_) return;
  release();
  if (nvml.path.empty() || gpus.empty()) return;
  auto session = std::make_unique<Session>(*this, host, std::move(nvml), std::move(gpus), settings, interval);
  watched_ = key;
  const std::lock_guard lock(mutex_);
  has_looked_ = false;
  thread_ = std::jthread([session = std::move(session)](const std::stop_token& stop) { session->run(stop); });
}

void Monitor::release() {
  thread_ = {};
  watched_.clear();
  const std::lock_guard lock(mutex_);
  samples_.clear();
  silent_.clear();
  failure_.clear();
  has_looked_ = true;
}

Monitor::Samples Monitor::samples() const {
  const std::lock_guard lock(mutex_);
  return samples_;
}

std::set<std::string> Monitor::silent() const {
  const std::lock_guard lock(mutex_);
  return silent_;
}

bool Monitor::has_looked() const {
  const std::lock_guard lock(mutex_);
  return has_looked_;
}

std::string Monitor::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

std::vector<Monitor::Xid> Monitor::take_xids() {
  const std::lock_guard lock(mutex_);
  return std::exchange(xids_, {});
}

}  // namespace davit
