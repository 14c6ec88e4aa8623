#pragma once

#include <future>
#include <thread>

#include "agent/node/machine.h"
#include "inject/refresh.h"

namespace davit {

/// Keeps the agent's Host current. The driver is asked when its fingerprint changes and at an interval, by a child that
/// ends at once. While GPUs are being served its answer is not waited for, as a GPU may hang.
class Inventory {
 public:
  /// `wake` is called, from another thread, when `update` has an answer to take.
  explicit Inventory(std::function<void()> wake = {}) : wake_(std::move(wake)) {}

  /// Returns whether there is a new answer.
  bool update(const Settings& settings, std::chrono::seconds interval);

  /// Marks every GPU as unusable until the next update, which asks again.
  void suspend(const std::string& reason);
  void expire() { due_ = {}; }
  /// The same, for a caller that has itself changed the GPUs.
  void outdate() {
    expire();
    is_outdated_ = true;
  }

  /// GPUs that have lost their driver stay in it, with a problem.
  const std::optional<Host>& host() const { return host_; }
  /// Whether the last answer was the driver's own, and not a memory.
  bool is_live() const { return live_; }
  /// Whether the driver has changed, and `node` is still from before that.
  bool is_outdated() const { return is_outdated_; }
  const std::string& fingerprint() const { return fingerprint_; }
  /// As the last `update` found it, which `node` may lag behind.
  const std::string& seen_fingerprint() const { return seen_fingerprint_; }
  /// Empty also on a machine that has no GPU at all.
  const std::string& problem() const { return problem_; }

 private:
  using Clock = std::chrono::steady_clock;

  void ask(Settings settings, const std::string& fingerprint);
  /// Returns whether anything has changed.
  bool take_answer(const Settings& settings);

  const std::function<void()> wake_;
  std::optional<Host> host_;
  bool live_ = false;
  bool may_load_driver_ = true;
  std::string fingerprint_;
  std::string seen_fingerprint_;
  std::string problem_;
  std::chrono::seconds retry_{1};
  Clock::time_point due_;
  bool is_outdated_ = false;
  bool store_is_due_ = false;
  std::string last_pause_;

  Clock::time_point asked_at_;
  std::string asked_fingerprint_;
  std::future<std::optional<Refreshed>> answer_;  ///< nothing if the driver was paused
  std::jthread asker_;
};

}  // namespace davit
