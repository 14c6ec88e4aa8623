#pragma once

#include <mutex>

#include "agent/cluster_shared.h"
#include "agent/device_plugin/resources.h"
#include "agent/sharing/cap_enforcer.h"
#include "kubelet/device_plugin.h"
#include "sharing/assignments.h"

namespace davit {

/// Pods with memory and compute caps. As a reconciler it frees the GPUs of those that have ended.
///
/// Allocate names no pod, and a refusal there fails the pod for good. So it only names a CDI device that does not exist
/// yet. PreStartContainer, whose refusal the kubelet retries, finds the pod, assigns its GPUs and writes that device.
class FractionalAllocator : public Reconciler {
 public:
  explicit FractionalAllocator(const ClusterShared& agent)
      : agent_(agent), record_(under(agent.state_dir, "tenants.json")) {}

  Requeue reconcile(const Context& context) override;

  /// Adds an offer of slots for each resource that has capped GPUs.
  void add_offers(const std::shared_ptr<const Host>& host, const Config& config, const Settings& settings,
                  const Restrictions& restrictions, std::map<std::string, PluginResource>& offers);

  /// Gives the kubelet's slots their devices, and adds the pods that it no longer lists but that are not known to have
  /// ended. Returns why some pod's GPU is unknown; empty if none is.
  std::string add_allocations(Allocations& allocations);

  MemoryLimits limits();

  /// As cap_capacity().
  Labels capacity(const Host& host, const Config& config, const Restrictions& restrictions, uint64_t charge_mib);

 private:
  using Clock = std::chrono::steady_clock;
  /// What an offer's pods are placed on.
  struct Pool {
    std::shared_ptr<const Host> host;
    Config config;
    Settings settings;
    std::vector<SharedGpu> shared_gpus;
  };

  /// Locks `mutex_`, and reads the record if that is still to do.
  std::unique_lock<std::mutex> lock_tenants();
  /// Returns why the record lags behind its backup; empty if it does not.
  std::string save();
  Path spec_path(const std::string& token) const;
  /// A pod that runs on a GPU that the record lacks; empty if there is none.
  std::string find_lost_pod(const std::vector<Allocation>& held) const;
  void start(const Strings& slots, const Pool& pool);
  Tenant find_tenant(const std::string& uid, const std::vector<Allocation>& held);
  void write_spec(const Tenant& tenant, const Tenant::Container& container, const Pool& pool);
  /// The API paths, by uid, of the pods that are recorded and that the kubelet does not hold.
  std::map<std::string, std::string> find_unlisted(const std::vector<Allocation>& held,
                                                   Clock::duration unless_asked_within);
  /// Asks the API server, so it is never called under `mutex_` or on the loop's thread.
  void remove_ended(const std::map<std::string, std::string>& unlisted);

  const ClusterShared& agent_;
  const Path record_;
  std::mutex start_mutex_;  ///< pods start one at a time
  std::mutex mutex_;        ///< for what follows
  bool is_loaded_ = false;
  Tenants tenants_;                                 ///< those that wait too
  std::map<std::string, Clock::time_point> asked_;  ///< when the API server was last asked about each pod
  std::future<void> removal_;
};

}  // namespace davit
