#pragma once

#include "agent/context.h"
#include "agent/exporter/exporter.h"
#include "maintenance/idle.h"

namespace davit {

/// Tells the controller, on the Node, which pods have been idle for as long as their namespace's policy allows.
class IdleReporter : public Reconciler {
 public:
  IdleReporter(const Exporter& exporter, ClusterLink& cluster) : exporter_(exporter), cluster_(cluster) {}

  Requeue reconcile(const Context& context) override;
  void withdraw() override { cluster_.annotate(kIdleReportAnnotation, nullptr); }

 private:
  const Exporter& exporter_;
  ClusterLink& cluster_;
  IdleReport reported_;
};

}  // namespace davit
