#pragma once

// Where davit's own programs are.

#include "base/path.h"

namespace davit {

/// A link to the folder in which an agent in a pod has put the programs that the host must run.
constexpr const char* kAgentPrograms = "/run/davit/programs";

/// One of davit's programs, which are installed side by side.
Path sibling_program(std::string_view name);

/// For the node agent, whose own folder is in its image, where the host cannot see it.
void use_programs_in(const Path& folder);

/// libdavit-limit.so: beside the programs on a node that the agent serves, else in their prefix.
Path limit_library();

/// The program that edits name as their hook: davit-runtime, or one of NVIDIA's names that was mounted without it.
Path hook_program();

/// davit-nvml: the installed one, or else the copy that `carry_nvml_program` was given.
Path nvml_program();
void carry_nvml_program(std::string_view bytes);

}  // namespace davit
