#pragma once

#include "agent/config_source.h"
#include "agent/device_plugin/device_plugins.h"
#include "agent/dra/dra.h"
#include "agent/maintenance/maintenance.h"
#include "kubelet/runtime.h"

namespace davit {

/// Makes each turn's Context from the API server's last word, the configuration, the driver, the container runtime and
/// the kubelet.
class ClusterObserver : public Observer {
 public:
  /// The parts that keep records of their own.
  struct Records {
    Maintenance& maintenance;
    FractionalAllocator& fractional;
    Dra& dra;
    const DevicePlugins& plugins;
  };
  ClusterObserver(const ClusterShared& agent, const Settings& settings, Records records)
      : agent_(agent), settings_(settings), records_(records) {}

  std::optional<Context> observe() override;
  bool has_lost_node() const override { return has_lock() && agent_.status.state == kStandingBy; }

  /// Whether this is the one agent that may change anything on the node.
  bool has_lock() const { return source_ != nullptr; }

  /// As they are now; nothing if they are unknown.
  std::optional<Allocations> read_allocations();

  void forget_config() const;

 private:
  using Clock = std::chrono::steady_clock;

  bool take_lock();
  std::string why_standing_by() const;
  std::nullopt_t stand_by(const std::string& reason);
  /// Returns why they are unknown; empty if they are known.
  std::string gather_allocations(Allocations& allocations);
  void observe_allocations(Context& context);
  void observe_runtime();
  /// Returns whether the runtime was restarted for that.
  bool add_handlers();
  void fit_to_runtime(Config& config, bool has_gpus) const;
  void note_change();

  const ClusterShared& agent_;
  const Settings& settings_;
  const Records records_;
  const Clock::time_point started_ = Clock::now();
  Fd lock_;
  std::unique_ptr<ConfigSource> source_;
  uint64_t revision_ = 0;  ///< of all but the GPUs
  std::shared_ptr<const Host> gpus_;
  std::vector<VmDevice> vm_devices_;
  Runtime runtime_;
  std::string runtime_asked_for_;
  bool tried_handlers_ = false;
  std::optional<Clock::time_point> unknown_since_;
};

}  // namespace davit
