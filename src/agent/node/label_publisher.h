#pragma once

#include "agent/sharing/sharing.h"

namespace davit {

/// Keeps the Node's labels, taint and amounts for caps, and the file for Node Feature Discovery.
class LabelPublisher : public Reconciler {
 public:
  LabelPublisher(const ClusterShared& agent, const Sharing& sharing, const MigManager& mig)
      : agent_(agent), sharing_(sharing), mig_(mig) {}

  Requeue reconcile(const Context& context) override;
  void withdraw() override;

 private:
  void publish(Labels labels, const Config& config, const Labels& capacity);

  const ClusterShared& agent_;
  const Sharing& sharing_;
  const MigManager& mig_;
  std::optional<std::pair<uint64_t, std::string>> published_for_;  ///< the plan's revision and the MIG state
  Labels labels_;
  int64_t changed_at_ = 0;
};

}  // namespace davit
