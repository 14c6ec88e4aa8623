#pragma once

#include "base/json.h"
#include "plan/environment.h"
#include "plan/plan.h"

namespace davit {

/// What a container would get, and why.
struct PlanPreview {
  bool asks = false;
  Request request;
  Host host;
  Edits edits;

  Json json() const;
  std::string text() const;
};

/// Plans as if the container's environment may ask for any GPU. `narrow` is as for read_request. `rootfs` is searched
/// for a forward-compatibility driver.
PlanPreview preview_plan(const Container& container, bool narrow, const std::optional<Path>& rootfs, Settings settings);

}  // namespace davit
