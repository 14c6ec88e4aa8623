#pragma once

#include "inject/grant.h"
#include "inject/runtime_call.h"

namespace davit {

/// Gives the container of `bundle` what it may have, by rewriting its config.json. If that is nothing, the file is not
/// touched.
void edit_bundle(const RuntimeCall& call, const Path& runtime, Handler handler, const Settings& settings,
                 const Log& log);

/// The first of the configured runtimes that is installed and is not davit itself.
Path find_runtime(const Settings& settings);

}  // namespace davit
