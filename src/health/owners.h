#pragma once

// GPU memory that nobody is going to give back.

#include "health/evaluator.h"

namespace davit {

/// Observes leaked-memory and orphan-process, from a sample's `signals` and this host's processes. `sees_all` says that
/// the driver lists every user of the GPU's memory, so that memory with no process is a leak.
void evaluate_owners(HealthEvaluator& evaluator, const Gpu& gpu, const HealthSignals& signals,
                     const HealthPolicy& policy, bool sees_all);

}  // namespace davit
