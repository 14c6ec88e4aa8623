#pragma once

#include "agent/context.h"
#include "agent/fault_feed.h"
#include "host/monitor.h"

namespace davit {

/// The agent's view of the driver. Tests put their own in its place.
class GpuObserver {
 public:
  virtual ~GpuObserver() = default;

  /// While `why_busy` is set, the driver is neither held nor asked.
  virtual GpuState observe(const Config& config, const Settings& settings, const std::string& why_busy) = 0;

  /// Makes the next `observe` ask the driver again. With `have_changed`, the last answer no longer holds meanwhile.
  virtual void expire(bool have_changed) = 0;

  /// Lets go of the driver until the next `observe`.
  virtual void release() = 0;

  virtual const Monitor& monitor() const = 0;
};

/// Health is judged on a thread of its own, which publishes to `faults` and then sets `wake`.
std::unique_ptr<GpuObserver> observe_driver(FaultFeed& faults, const EventFd& wake);

}  // namespace davit
