#pragma once

#include <chrono>
#include <stop_token>

#include "base/text.h"

namespace davit {

/// Runs an operator's command in the host's namespaces, where a package manager finds its mounts and its network.
/// Returns how it failed, with the end of its output; empty if it did not. What it leaves running is not waited for.
std::string run_on_host(Strings argv, Strings env, std::chrono::seconds timeout, const std::stop_token& stop);

}  // namespace davit
