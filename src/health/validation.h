#pragma once

#include <functional>

#include "base/json.h"
#include "host/host.h"
#include "host/settings.h"

namespace davit {

struct Validation {
  std::map<std::string, std::string> failures;  ///< by GPU UUID; empty if all passed
  Json details;
};

enum class Thoroughness { kQuick, kLong };

/// Tests those GPUs in a child, with a deadline. A GPU that hangs or crashes it has failed. Idle GPUs of the same model
/// do some copying too, for comparison. `progress` is called from several threads, one at a time. `load_time` is how
/// long each GPU computes and tests its memory, if not the level's own.
Validation validate(Host host, const Strings& uuids, Thoroughness level, const Settings& settings,
                    const std::function<void(const std::string&)>& progress = {},
                    std::optional<std::chrono::milliseconds> load_time = {});

}  // namespace davit
