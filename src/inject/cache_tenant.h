#pragma once

#include "inject/hook.h"

namespace davit {

/// Whose container it is, by the engine's own records, which neither an image nor its environment can write.
struct CacheTenant {
  std::string scope;  ///< as CacheKey::scope
  std::string repository;
  Path data_home = {};  ///< the folder that holds the engine's own, such as ~/.local/share
};

/// Throws if the engine does not say.
CacheTenant tenant_of(const HookTarget& target);

/// An image's name without its tag and digest. An image id stands for itself.
std::string repository_of(const std::string& image);

}  // namespace davit
