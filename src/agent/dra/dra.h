#pragma once

#include "agent/cluster_shared.h"
#include "agent/device_plugin/resources.h"
#include "agent/dra/claim.h"
#include "agent/sharing/cap_enforcer.h"

namespace davit {

/// The agent as a DRA driver. Until it is turned on, or finds that an earlier agent had, it has no thread or socket.
/// As a reconciler it decides which GPUs are its own; DraPublisher then offers them.
class Dra : public Reconciler {
 public:
  explicit Dra(const ClusterShared& agent);
  ~Dra() override;

  Requeue reconcile(const Context& context) override;
  void withdraw() override;

  /// Publishes and serves its GPUs.
  Requeue publish(const Context& context, const Restrictions& restrictions);

  /// The UUIDs of the GPUs that the device plugin must leave alone, and the addresses of those bound to vfio. Nothing
  /// until what an earlier agent left has been read.
  std::optional<Strings> gpus() const;

  /// The devices that the device plugin must give to no new pod, as they come here once their pods have ended.
  Users awaited() const;

  /// Reads what an earlier agent left, and returns whether any claim is prepared.
  bool has_claims();

  /// Adds the devices of prepared claims. `containers` are those that the kubelet lists for any claim.
  void add_allocations(Allocations& allocations, const std::vector<Allocation>& containers) const;

  /// Of the containers of claims that have a cap.
  MemoryLimits limits(const Context& context) const;

 private:
  struct Parts;

  void divide(const Context& context, const Claims& claims);
  /// Returns false if a claim is being prepared.
  bool update_inventory(const Context& context, const Restrictions& restrictions);
  void drop_abandoned_claims();
  void report_problems() const;

  const ClusterShared& agent_;
  const Path folder_;
  bool has_looked_ = false;  ///< for what an earlier agent left
  std::unique_ptr<Parts> parts_;
};

}  // namespace davit
