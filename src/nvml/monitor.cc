// A thread for each GPU waits for its events and, between them, samples it. So one that hangs holds up no other.

#include <pthread.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <utility>

#include "nvml/signals.h"

namespace davit::nvml {
namespace {

constexpr size_t kStackBytes = 1 << 20;
/// Between samples that events call for.
constexpr long kLeastPauseMs = 250;

long interval_ms = 0;
long started_ms = 0;
thread_local char watched[kTextSize];  ///< the UUID of this thread's GPU

void sleep_until_ms(long moment) {
  const timespec end{moment / 1000, moment % 1000 * 1'000'000};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &end, nullptr) != 0) {
  }
}

/// Names the GPU, so that the next monitor can leave it out.
void tell_of_crash(int number) {
  char line[256] = "\n";
  if (watched[0]) stpcpy(stpcpy(stpcpy(line + 1, R"({"crashed":true,"uuid":")"), watched), "\"}\n");
  _exit(write(STDOUT_FILENO, line, std::strlen(line)) > 0 ? 128 + number : 1);
}

/// Text that is held back until all of a sample is known.
struct Draft {
  Draft() = default;
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (out) std::fclose(out);
    std::free(text);
  }
  const char* finished() const { return std::fflush(out) == 0 ? text : ""; }

  char* text = nullptr;
  size_t size = 0;
  std::FILE* out = open_memstream(&text, &size);
};

void print_sample(Device device, Status status) {
  Draft signals, usage;
  if (!signals.out || !usage.out) return;
  if (status == kSuccess) status = print_signals(device, signals.out);
  if (device && distress != kGpuIsLost) print_usage(device, usage.out);
  if (distress != kSuccess) status = std::exchange(distress, kSuccess);
  // The readings of a GPU that fails are left out, so that it shows as stale and not as well.
  const bool has_usage = device && (status == kSuccess || status == kResetRequired);
  std::printf("{\"uuid\":\"%s\",\"signals\":{\"status\":%d%s},\"usage\":%s}\n", watched, status,
              status == kGpuIsLost ? "" : signals.finished(), has_usage ? usage.finished() : "{}");
  std::fflush(stdout);
}

/// Null if the GPU has no events.
EventSet subscribe(Device device) {
  unsigned long long types = 0;
  EventSet set = nullptr;
  if (nvmlDeviceGetSupportedEventTypes(device, &types) != kSuccess) return nullptr;
  types &= kXidEvent | kDoubleBitEvent | kUnavailableEvent | kRecoveryEvent;
  if (types == 0 || nvmlEventSetCreate(&set) != kSuccess) return nullptr;
  if (nvmlDeviceRegisterEvents(device, types, set) == kSuccess) return set;
  nvmlEventSetFree(set);
  return nullptr;
}

/// Prints Xids until the next sample is due, or until another event calls for one. Returns false if waiting failed.
bool relay_events(EventSet set, long due) {
  for (long left = 0; (left = due - monotonic_ms()) > 0;) {
    Event event{};
    const auto status = nvmlEventSetWait_v2(set, &event, left);
    if (status == kTimeout) continue;
    if (status != kSuccess || event.type != kXidEvent) return status == kSuccess;
    std::printf("{\"uuid\":\"%s\",\"xid\":%llu,\"gpu_instance\":%d,\"compute_instance\":%d}\n", watched, event.xid,
                static_cast<int>(event.gpu_instance), static_cast<int>(event.compute_instance));
    std::fflush(stdout);
  }
  return true;
}

void* watch_gpu(void* word) {
  const auto* name = static_cast<const char*>(word);
  std::snprintf(watched, sizeof watched, "%.*s", static_cast<int>(uuid_in(name).size()), name);
  Device device = nullptr;
  EventSet set = nullptr;
  for (bool was_failing = false;;) {
    const auto found = device ? kSuccess : find_gpu(name, &device);
    if (found != kSuccess) device = nullptr;
    if (device && !set) set = subscribe(device);
    print_sample(device, found);
    // All GPUs keep one beat, so that the parent wakes once for them.
    const long now = monotonic_ms();
    const long due = now + interval_ms - (now - started_ms) % interval_ms;
    const bool is_failing = !set || !relay_events(set, due);
    // A wait that fails goes on failing at once, so only the first failure is news.
    const long soon = now + kLeastPauseMs < due ? now + kLeastPauseMs : due;
    sleep_until_ms(!set || (is_failing && was_failing) ? due : soon);
    was_failing = is_failing;
  }
}

}  // namespace

int monitor(Words words) {
  interval_ms = words.empty() ? 0 : number_in(words[0]);
  if (interval_ms == 0) return fail("monitor", "an interval is needed");
  started_ms = monotonic_ms();
  for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) std::signal(number, tell_of_crash);
  std::puts(R"({"started":true})");
  std::fflush(stdout);
  pthread_attr_t small{};
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, kStackBytes);
  for (char* name : words.subspan(1)) {
    pthread_t thread{};
    if (const int error = pthread_create(&thread, &small, watch_gpu, name))
      return fail("monitor", std::strerror(error));
  }
  for (;;) pause();
}

}  // namespace davit::nvml
