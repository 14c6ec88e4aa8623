#pragma once

#include "engines/draft.h"
#include "engines/handlers.h"

namespace davit {

/// What an engine is to be given.
struct EngineRequest {
  std::vector<RuntimeHandler> handlers;
  bool set_default = false;    ///< to the first handler
  bool keep_existing = false;  ///< a handler that the engine has, with a program that exists, stays as it is
  bool enable_cdi = true;
  Path config = {};  ///< the engine's usual one if empty
  /// A whole path is used whatever the config's version; a bare name goes to the engine's folder, where that is safe.
  Path drop_in = "99-davit.toml";
  Json reported_config = {};     ///< what the engine says that its settings are; the files are read if null
  bool found_by_search = false;  ///< nobody named this engine, so it is skipped if it has no use for handlers
};

struct Engine {
  std::string name;
  std::string program;  ///< by which it is recognised
  Path config;
  Document::Syntax syntax;
  std::string restart;  ///< the command; empty if it has no daemon
  /// Returns notes for the user. `request.config` is set.
  Strings (*configure)(Draft& draft, const EngineRequest& request, const Settings& settings);
  /// The files that may hold its handlers, in the order in which it loads them.
  Strings (*files)(Draft& draft, const Path& config);
};

Engine docker_engine();
Engine containerd_engine();
Engine crio_engine();
Engine podman_engine();
/// `k3s` or `rke2`.
Engine rancher_engine(const std::string& name);
/// A file for a `hooks.d` folder of Podman or CRI-O; the request's one handler names the hook.
Engine oci_hook_engine();

/// A program on the host, by name or by path.
std::optional<Path> find_on_host(const Settings& settings, const std::string& program);

/// A note if the handler that others inherit from runs an OCI runtime that davit-runtime would not pick. An
/// Error if it would find none.
Strings runtime_mismatch(const Json& inherited, const Settings& settings);

}  // namespace davit
