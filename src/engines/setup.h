#pragma once

// Each call handles one engine, and writes nothing unless every one of its files could be edited.

#include "engines/engine.h"

namespace davit {

struct EngineResult {
  std::vector<FileChange> files;  ///< those that hold davit's settings, changed or not
  Strings notes;
};

/// Docker, containerd, k3s, RKE2, CRI-O and Podman.
std::vector<Engine> known_engines();

/// BadInput if there is none of that name.
Engine engine_named(const std::string& name);

/// Whether its program or its config is under `settings.host_root`.
bool is_installed(const Engine& engine, const Settings& settings);

/// Guides give NVIDIA's `--config` a drop-in, or a template of k3s or RKE2. For those, changes the engine and the
/// request to what is meant.
void follow_named_config(Engine& engine, EngineRequest& request, const Settings& settings);

EngineResult configure_engine(const Engine& engine, EngineRequest request, const Settings& settings, bool dry_run);

/// Takes back what configure_engine added.
EngineResult undo_engine(const Engine& engine, const Settings& settings, bool dry_run);

/// Before the programs in `folder` are deleted: undoes, and drops any other handler that would lose its program.
EngineResult forget_programs(const Engine& engine, const Path& folder, const Settings& settings, bool dry_run);

/// Before NVIDIA's names are deleted from `folder`: points the handlers that use them at davit's own.
EngineResult forget_nvidia_names(const Engine& engine, const Path& folder, const Settings& settings, bool dry_run);

/// Whether `program` is missing or is one of those in `folder`, under a name that starts with `prefix`.
bool will_be_missing(const Path& program, std::string_view prefix, const Path& folder, const Settings& settings);

/// Whether it belongs to another installation of davit than the one in `folder`.
bool is_other_davit(const Path& program, const Path& folder, const Settings& settings);

}  // namespace davit
