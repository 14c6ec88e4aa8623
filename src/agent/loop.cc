#include "agent/loop.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/logger.h"
#include "usage/latency.h"

namespace davit {
namespace {

using namespace std::chrono_literals;

void run_alone(std::string_view name, Strings& failures, const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    failures.push_back(concat(name, ": ", one_line(error)));
  }
}

/// The agent's own sockets do not count, or a kubelet that refuses them would be asked without pause.
bool saw_new_socket(const Fd& watch) {
  char events[4096];
  bool seen = false;
  for (ssize_t count = 0; (count = ::read(watch.get(), events, sizeof events)) > 0;) {
    seen |= has_substring({events, static_cast<size_t>(count)}, "kubelet.sock") ||
            has_substring({events, static_cast<size_t>(count)}, "nvidia");
  }
  return seen;
}

}  // namespace

Requeue Loop::reconcile(Context& context, Strings& failures) {
  withdrawn_.clear();
  Requeue next;
  for (const auto& part : parts_) {
    auto own = Requeue::soon();
    run_alone(part.name, failures, [&] { own = part.reconciler.reconcile(context); });
    next.after = std::min(next.after, own.after);
    next.is_done &= own.is_done;
    if (!own.changed_gpus) continue;
    context.is_outdated = true;
    shared_.gpus.expire(true);
    shared_.wake.notify();
  }
  return next;
}

Strings Loop::withdraw() {
  Strings failures;
  shared_.gpus.release();
  for (const auto& part : parts_) {
    if (withdrawn_.contains(part.name)) continue;
    run_alone(part.name, failures, [&] {
      part.reconciler.withdraw();
      withdrawn_.insert(part.name);
    });
  }
  return failures;
}

Requeue Loop::step() {
  const Stopwatch stopwatch(Operation::kTurn);
  auto& status = shared_.status;
  const auto state_before = status.state;
  auto next = Requeue::soon();
  Strings failures;
  run_alone("observing the node", failures, [&] {
    if (auto context = observer_.observe()) next = reconcile(*context, failures);
    if (observer_.has_lost_node()) failures = withdraw();
  });
  shared_.problems.set("AgentFailed", join(failures, "; "));
  if (status.state != state_before) log_info(status.state);
  status.ready = failures.empty() && (next.is_done || status.state == kStandingBy);
  status.problems = shared_.problems.all();
  status.updated = std::chrono::steady_clock::now();
  exporter_.show(status);
  return next;
}

void Loop::run(const EventFd& stop, const EventFd& reload, const Path& plugin_folder) {
  const Fd sockets(plugin_folder.empty() ? -1 : ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  for (auto retry = 10ms; !stop.is_set();) {
    // Added each time, as the folder may be new.
    if (sockets) ::inotify_add_watch(sockets.get(), plugin_folder.c_str(), IN_CREATE | IN_DELETE);
    shared_.wake.clear();
    if (reload.is_set()) shared_.gpus.expire(false);
    reload.clear();
    const auto next = step();
    // A socket appears a moment before it is listened on, so what is unfinished is tried again soon.
    retry = next.is_done ? 10ms : std::min<decltype(retry)>(retry * 2, 1s);
    pollfd waits[] = {
        {sockets.get(), POLLIN, 0}, {shared_.wake.fd(), POLLIN, 0}, {stop.fd(), POLLIN, 0}, {reload.fd(), POLLIN, 0}};
    ::poll(waits, std::size(waits),
           static_cast<int>((next.is_done ? next.after : std::min(next.after, retry)).count()));
    if (waits[0].revents && saw_new_socket(sockets)) retry = 5ms;
  }
}

void report_gpu_state(const Context& context, const Shared& shared, const std::string& working) {
  const bool is_busy = !context.why_driver_is_busy.empty();
  // A host whose GPUs are all for virtual machines needs no driver of its own.
  const bool only_vms = !context.vm_devices.empty() && !context.host;
  // Planned work has events of its own.
  shared.problems.set("DriverProblem", only_vms ? "" : context.driver_problem,
                      is_busy ? Problems::Event::kNone : Problems::Event::kWarning);
  shared.problems.set("HealthUnsure", context.health_problem);
  shared.status.driver = context.host ? context.host->driver.version : "";
  shared.status.state = is_busy                          ? "driver-upgrade"
                        : context.is_live || only_vms    ? working
                        : context.driver_problem.empty() ? kNoGpu
                                                         : "waiting-for-driver";
}

Settings with_config(Settings settings, const Config& config) {
  settings.probe |= config.probe;
  settings.compile_cache |= config.compile_cache;
  if (config.compile_cache_mib) settings.compile_cache_mib = config.compile_cache_mib;
  if (!config.driver_root.empty()) settings.driver_root = config.driver_root;
  if (!config.dev_root.empty()) settings.dev_root = config.dev_root;
  return settings;
}

}  // namespace davit
