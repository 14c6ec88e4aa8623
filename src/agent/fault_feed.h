#pragma once

#include <list>
#include <mutex>

#include "sharing/mig_gpu.h"

namespace davit {

/// The devices that are out for a fault, with its cause. It carries them from the health thread to the kubelet past
/// the loop, which may be waiting for the API server, a MIG change or the very GPU that has failed.
class FaultFeed {
 public:
  using Listener = std::function<void(const Users& faulty)>;

  void publish(const Users& faulty) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(faulty_, faulty) == faulty) return;
    for (const auto& listener : listeners_) listener(faulty_);
  }

  Users faulty() const {
    const std::lock_guard lock(mutex_);
    return faulty_;
  }

  /// Calls `listener` now and at each change, for as long as the result lives. It must not block.
  [[nodiscard]] std::shared_ptr<void> subscribe(Listener listener) {
    const std::lock_guard lock(mutex_);
    listener(faulty_);
    const auto place = listeners_.insert(listeners_.end(), std::move(listener));
    return {nullptr, [this, place](void*) {
              const std::lock_guard leaving(mutex_);
              listeners_.erase(place);
            }};
  }

 private:
  mutable std::mutex mutex_;
  Users faulty_;
  std::list<Listener> listeners_;
};

}  // namespace davit
