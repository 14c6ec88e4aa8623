#pragma once

#include "agent/device_plugin/runtime_files.h"
#include "agent/sharing/fractional_allocator.h"
#include "agent/sharing/sharing.h"

namespace davit {

/// Keeps one device plugin registered with the kubelet for each resource of the sharing plan.
class DevicePlugins : public Reconciler {
 public:
  DevicePlugins(const ClusterShared& agent, const Sharing& sharing, FractionalAllocator& fractional,
                const RuntimeFiles& files);

  Requeue reconcile(const Context& context) override;
  void withdraw() override;

  /// The socket of another plugin that serves GPUs, or any of these resources; empty if there is none.
  Path find_conflicting_plugin() const;

 private:
  std::map<std::string, PluginResource> make_all_offers(const Context& context, const SharingPlan& plan);
  void update(std::map<std::string, PluginResource>&& offers);

  const ClusterShared& agent_;
  const Sharing& sharing_;
  FractionalAllocator& fractional_;
  const RuntimeFiles& files_;
  std::optional<std::pair<uint64_t, bool>> offered_for_;  ///< the plan's revision, and whether IMEX was lacking
  Strings resources_;

  std::mutex mutex_;  ///< shared with the health thread, so nothing slow happens under it
  std::map<std::string, std::unique_ptr<DevicePlugin>> plugins_;
  Strings faulty_;
  const std::shared_ptr<void> subscription_;
};

}  // namespace davit
