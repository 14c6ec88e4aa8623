#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "host/nvml.h"
#include "host/sample.h"

namespace davit {

/// Keeps one `davit-nvml monitor` running, which health and metrics share, and holds what it last said. It lets go of
/// the driver by itself for as long as there is a DriverPause, and to let a laptop's idle GPU sleep.
class Monitor {
 public:
  using Clock = std::chrono::steady_clock;
  using Samples = std::map<std::string, std::shared_ptr<const GpuSample>>;  ///< by GPU UUID

  struct Xid {
    std::string gpu;
    int number;
    int gpu_instance, compute_instance;  ///< -1 if it concerns none in particular
    Clock::time_point seen;
  };

  /// `on_news` is called, from another thread, after each round of samples or event; ten times a second at most.
  explicit Monitor(std::function<void()> on_news) : on_news_(std::move(on_news)) {}
  ~Monitor() { release(); }

  /// Starts the child unless it already runs for these GPUs and this load of the driver.
  void watch(const Host& host, const Settings& settings, std::chrono::milliseconds interval);

  /// Has the next `watch` also ask for the readings that cost the driver time. Any reader may wish for that.
  void wish_for_extras(bool wanted) const { wants_extras_ = wanted; }

  /// Ends the child, and so lets go of the driver.
  void release();

  /// A GPU that hangs keeps its last sample, which grows old. Safe from any thread.
  Samples samples() const;

  /// The GPUs whose sample is overdue by three times NVML's timeout, or the first by the time that its start may take.
  std::set<std::string> silent() const;

  /// Whether each GPU has been sampled or is silent, or the child has ended or may not start.
  bool has_looked() const;

  /// Why the child keeps ending; empty while it does not.
  std::string failure() const;

  /// A sample older than this no longer tells how its GPU is.
  static std::chrono::milliseconds stale_after(std::chrono::milliseconds interval) {
    return 2 * interval + std::chrono::seconds(5);
  }

  /// The driver's Xids since the last call.
  std::vector<Xid> take_xids();

 private:
  class Session;

  const std::function<void()> on_news_;
  std::string watched_;
  mutable std::atomic<bool> wants_extras_ = false;
  mutable std::mutex mutex_;
  Samples samples_;
  std::set<std::string> silent_;
  bool has_looked_ = true;
  std::string failure_;
  std::vector<Xid> xids_;
  std::jthread thread_;
};

}  // namespace davit
