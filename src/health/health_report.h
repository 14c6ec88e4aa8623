#pragma once

#include "health/checkup.h"

namespace davit {

/// Each GPU's state and verdicts, as `davit health --json` prints them.
Json health_report(const Host& host, Checkup checkup);

/// These take the report's `gpus`.
std::string health_text(const Host& host, const Json& gpus);
bool all_can_serve(const Json& gpus);

}  // namespace davit
