#pragma once

// Setting davit up on a host and removing it, across all engines.

#include "engines/engine_report.h"

namespace davit {

/// Configures `engines`, or if the request is `found_by_search` those that are installed, and writes the CDI spec.
void set_up_engines(std::vector<Engine> engines, const EngineRequest& request, const Settings& settings,
                    EngineReport& report);

/// Takes back the setup of the named engines, or with none of all.
void undo_setup(const std::vector<Engine>& named, const Settings& settings, EngineReport& report);

/// Leaves no handler or CDI spec that needs the programs in `folder`: `all` of them, or only NVIDIA's names.
void uninstall(const Path& folder, bool all, const Settings& settings, EngineReport& report);

}  // namespace davit
