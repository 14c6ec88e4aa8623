#pragma once

#include "agent/sharing/fractional_allocator.h"
#include "agent/sharing/sharing.h"

namespace davit {

/// Keeps the Node's labels, taint and amounts for caps, and the file for Node Feature Discovery.
class LabelPublisher : public Reconciler {
 public:
  LabelPublisher(const ClusterShared& agent, const Sharing& sharing, const MigManager& mig,
                 FractionalAllocator& fractional)
      : agent_(agent), sharing_(sharing), mig_(mig), fractional_(fractional) {}

  Requeue reconcile(const Context& context) override;
  void withdraw() override;

 private:
  void publish(Labels labels, const Config& config, const Labels& capacity);

  const ClusterShared& agent_;
  const Sharing& sharing_;
  const MigManager& mig_;
  FractionalAllocator& fractional_;
  std::optional<std::tuple<uint64_t, std::string, Labels>>
      published_for_;  ///< the plan's revision, the MIG state, the capacity
  Labels labels_;
  int64_t changed_at_ = 0;
};

}  // namespace davit
