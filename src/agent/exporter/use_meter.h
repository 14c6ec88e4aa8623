#pragma once

#include "base/event_fd.h"
#include "usage/accounts.h"

namespace davit {

/// Turns the monitor's samples into snapshots. It has a thread of its own, as the agent's loop may be waiting for one
/// hung GPU while the others go on.
class UseMeter {
 public:
  explicit UseMeter(const Monitor& monitor) : monitor_(monitor) {}
  ~UseMeter();

  /// The first call starts the thread.
  void set_input(AccountsInput input);

  /// Never waits.
  std::shared_ptr<const Snapshot> snapshot() const;

 private:
  void run(const std::stop_token& stop);

  const Monitor& monitor_;
  mutable std::mutex mutex_;
  std::shared_ptr<const AccountsInput> input_;
  std::shared_ptr<const Snapshot> snapshot_ = std::make_shared<Snapshot>();
  EventFd wake_;
  std::jthread thread_;
};

}  // namespace davit
