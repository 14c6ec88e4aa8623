#pragma once

#include "kubelet/runtime.h"

namespace davit {

struct Strategies {
  Strings names;
  std::string warning;  ///< why they are not the configured ones, or why a pod may still miss its GPU
};

/// The configured strategies if the runtime acts on any of them, else the best one that it does act on.
Strategies choose_strategies(const Strings& configured, const Runtime& runtime);

}  // namespace davit
