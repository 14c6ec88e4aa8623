#pragma once

#include "agent/sharing/sharing.h"

namespace davit {

/// Offers DRA's GPUs to the scheduler and the kubelet. It runs after the device plugin has let go of them.
class DraPublisher : public Reconciler {
 public:
  DraPublisher(Dra& dra, const Sharing& sharing) : dra_(dra), sharing_(sharing) {}

  Requeue reconcile(const Context& context) override {
    const auto& plan = sharing_.plan();
    return plan ? dra_.publish(context, plan->claim_restrictions) : Requeue::soon();
  }

 private:
  Dra& dra_;
  const Sharing& sharing_;
};

}  // namespace davit
