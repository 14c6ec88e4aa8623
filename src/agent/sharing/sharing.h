#pragma once

#include "agent/dra/dra.h"
#include "agent/maintenance/maintenance.h"
#include "agent/sharing/mig_manager.h"

namespace davit {

/// What the device plugin may offer now.
struct SharingPlan {
  uint64_t revision = 0;  ///< grows when anything else here changes
  std::shared_ptr<const Host> host;
  Config config;
  Config plugin_config;       ///< the same, without the GPUs that DRA has
  Restrictions restrictions;  ///< for the device plugin
  Restrictions claim_restrictions;
};

/// Keeps each GPU in the mode that the configuration gives it. A GPU that pods hold in another mode is withheld from
/// new pods, and changes once those have ended. While allocations are unknown, every GPU keeps the mode that it has.
class Sharing : public Reconciler {
 public:
  Sharing(const ClusterShared& agent, const Dra& dra, const MigManager& mig, const Maintenance& maintenance,
          std::function<std::optional<Allocations>()> read_allocations)
      : agent_(agent),
        dra_(dra),
        mig_(mig),
        maintenance_(maintenance),
        read_allocations_(std::move(read_allocations)) {}

  Requeue reconcile(const Context& context) override;
  void withdraw() override;

  /// Nothing until it is known which GPUs DRA has.
  const std::optional<SharingPlan>& plan() const { return plan_; }

 private:
  using Clock = std::chrono::steady_clock;
  struct DeviceMode {
    Offered::Mode mode;
    std::string resource;
    Clock::time_point settled_at;
  };

  /// Whether that configuration would offer a device in another mode, or under another name, than it has.
  bool changes_mode(const Host& host, const Config& config) const;
  /// Withholds the devices that pods hold in another mode, and those whose mode has only just changed.
  Users hold_back(const std::vector<Offered>& offered, const Allocations& allocations, Requeue& next);
  /// Starts and stops MPS daemons and sets time slices. Returns the devices that are not ready for their mode.
  Users set_up_gpus(const Context& context, const std::vector<Offered>& offered, const Users& held_back);
  /// Ends the daemons that no pod needs, for an agent that leaves the GPUs or the driver to others.
  void let_go(const std::optional<Allocations>& allocations);

  const ClusterShared& agent_;
  const Dra& dra_;
  const MigManager& mig_;
  const Maintenance& maintenance_;
  const std::function<std::optional<Allocations>()> read_allocations_;
  std::optional<SharingPlan> plan_;
  uint64_t revision_ = 0;
  std::pair<uint64_t, uint64_t>
      planned_for_;  ///< the revisions of the context, and of the one whose config is in force
  Settings settings_;
  std::map<std::string, DeviceMode> modes_;
  Users not_ready_;
  Strings repartitioned_;
  std::optional<uint64_t> slices_set_for_;
  std::string slice_problem_;
};

/// Why a device must wait for `held` to end before it is offered as it now is; empty if it need not.
std::string why_in_the_way(const Offered& item, const Allocation& held);

}  // namespace davit
