#pragma once

// Who may have a GPU. The environment asks; only an engine or the kubelet grants.

#include "k8s/checkpoint.h"
#include "plan/environment.h"
#include "plan/select.h"

namespace davit {

/// The name under which an engine calls the runtime.
enum class Handler { kNvidia, kDavit };

struct Access {
  enum class Extent { kFull, kAsAllocated, kNone };
  Extent extent;
  std::string reason;
};

Access decide_access(const Container& container, Handler handler, const Settings& settings);

/// Cuts `request` down to what `allocation` confirms, and returns what was taken from it.
Strings confine(Request& request, const ContainerDevices& allocation, const Host& host);

}  // namespace davit
