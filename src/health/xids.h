#pragma once

#include "health/policy.h"

namespace davit {

/// A row for each Xid that NVIDIA's catalogue gives an action, by number.
std::span<const SignalRule> xid_rules();

}  // namespace davit
