#pragma once

// GPU memory that nobody is going to give back.

#include "health/judge.h"

namespace davit {

/// The id of the innermost container in a process's cgroups; empty if it is in none.
std::string container_id_in(std::string_view cgroups);

/// Observes leaked-memory and orphan-process, from a sample's `signals` and this host's processes. `sees_all` says that
/// the driver lists every user of the GPU's memory, so that memory with no process is a leak.
void judge_owners(Judge& judge, const Gpu& gpu, const Json& signals, const HealthPolicy& policy, bool sees_all);

}  // namespace davit
