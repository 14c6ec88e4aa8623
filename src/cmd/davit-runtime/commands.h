#pragma once

#include "base/command.h"

namespace davit {

/// Stands in front of runc or crun. `name` is the one under which it was called, which chooses the handler and mode.
int run_wrapper(const std::string& name, const Strings& words);

/// The prestart hook that Docker calls for `--gpus`.
Command prestart_program();

}  // namespace davit
