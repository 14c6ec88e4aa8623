#pragma once

#include "agent/context.h"
#include "agent/problems.h"

namespace davit {

/// Names the running containers whose device nodes lead to other GPUs since the driver was reloaded.
class MovedGpuCheck : public Reconciler {
 public:
  explicit MovedGpuCheck(Problems& problems) : problems_(problems) {}
  Requeue reconcile(const Context& context) override;

 private:
  Problems& problems_;
  std::string clean_numbering_;  ///< the GPUs' minors when no container was last found
};

}  // namespace davit
