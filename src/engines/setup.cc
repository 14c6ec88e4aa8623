#include "engines/setup.h"

#include "base/file.h"

namespace davit {
namespace {

EngineResult finish(Draft& draft, Strings notes, bool dry_run) {
  if (!dry_run) draft.commit();
  return {draft.touched(), std::move(notes)};
}

Strings all_files(const Engine& engine, Draft& draft) {
  auto paths = draft.recorded_files();
  for (const auto& path : engine.files(draft, engine.config)) add_once(paths, path);
  return paths;
}

std::set<std::string> handler_names(Draft& draft, const Strings& paths) {
  std::set<std::string> names;
  for (const auto& path : paths) {
    for (const auto& keys : handlers_in(draft.read(path))) names.insert(keys.back());
  }
  return names;
}

/// Undoes if told to, and drops each handler whose program `is_going`.
EngineResult withdraw(const Engine& engine, Draft& draft, bool undoes, const std::function<bool(const Path&)>& is_going,
                      bool dry_run) {
  const auto paths = all_files(engine, draft);
  auto gone = handler_names(draft, paths);
  for (const auto& path : undoes ? draft.recorded_files() : Strings()) draft.undo(path);
  Strings notes;
  for (const auto& path : paths) {
    const auto config = draft.read(path);
    for (const auto& keys : handlers_in(config)) {
      const auto program = program_of(value_at(config, keys));
      if (!is_going(program)) continue;
      draft.erase(path, keys);
      notes.push_back(
          concat("the handler ", keys.back(), " is dropped from ", path, ", as there will be no ", program));
    }
  }
  for (const auto& name : handler_names(draft, paths)) gone.erase(name);
  gone.erase("runc");  // built in
  // No engine starts with a default that it does not know, whoever set it.
  for (const auto& path : paths) {
    for (const auto& name : gone) {
      for (const auto& keys : defaults_naming(draft.read(path), name)) {
        draft.erase(path, keys);
        notes.push_back(concat(path, " no longer makes ", name, " the default, as that handler is gone"));
      }
    }
  }
  return finish(draft, notes, dry_run);
}

}  // namespace

std::vector<Engine> known_engines() {
  return {docker_engine(),        containerd_engine(), rancher_engine("k3s"),
          rancher_engine("rke2"), crio_engine(),       podman_engine()};
}

Engine engine_named(const std::string& name) {
  Strings names;
  for (const auto& engine : known_engines()) {
    if (engine.name == (lower(name) == "cri-o" ? "crio" : lower(name))) return engine;
    names.push_back(engine.name);
  }
  throw BadInput(concat("unknown engine ", quote(name)), "choose from " + join(names, ", "));
}

bool is_installed(const Engine& engine, const Settings& settings) {
  return (!engine.program.empty() && find_on_host(settings, engine.program)) ||
         (!engine.config.empty() && exists(settings.on_host(engine.config)));
}

void follow_named_config(Engine& engine, EngineRequest& request, const Settings& settings) {
  const auto named = request.config;
  const auto folder = parent_of(named);
  if (engine.name == "docker" || named.empty()) return;
  if (contains(Strings{"crio.conf.d", "conf.d", "config-v3.toml.d"}, name_of(folder))) {
    request.config = under(parent_of(folder), name_of(engine.config));
    if (!request.drop_in.starts_with('/')) request.drop_in = named;
    if (name_of(folder) != "config-v3.toml.d") return;
  } else if (engine.name == "containerd" && named.ends_with(".tmpl")) {
    request.config = under(folder, "config.toml");
  } else {
    return;
  }
  engine = rancher_engine(has_substring(named, "rke2") ? "rke2" : "k3s");
  if (exists(settings.on_host(request.config))) return;
  throw Error(concat(named, " belongs to ", engine.name, ", which has not yet made ", request.config, " from it"),
              concat("start the service once, then run: davit setup ", engine.name));
}

EngineResult configure_engine(const Engine& engine, EngineRequest request, const Settings& settings, bool dry_run) {
  if (request.config.empty()) request.config = engine.config;
  Draft draft(settings, engine.name, engine.syntax, dry_run);
  for (const auto& path : request.keep_existing ? engine.files(draft, request.config) : Strings()) {
    const auto config = draft.read(path);
    for (const auto& keys : handlers_in(config)) {
      if (!find_on_host(settings, program_of(value_at(config, keys)))) continue;
      std::erase_if(request.handlers, [&](const RuntimeHandler& handler) { return handler.name == keys.back(); });
    }
  }
  if (request.keep_existing && request.handlers.empty()) return {};
  return finish(draft, engine.configure(draft, request, settings), dry_run);
}

EngineResult undo_engine(const Engine& engine, const Settings& settings, bool dry_run) {
  Draft draft(settings, engine.name, engine.syntax, dry_run);
  if (draft.recorded_files().empty()) return {};
  return withdraw(
      engine, draft, true, [](const Path&) { return false; }, dry_run);
}

bool will_be_missing(const Path& program, std::string_view prefix, const Path& folder, const Settings& settings) {
  if (!name_of(program).starts_with(prefix)) return false;
  const auto found = find_on_host(settings, program);
  const auto real = real_path(found.value_or(""));
  return !real || (name_of(*real).starts_with("davit") && parent_of(*real) == real_path(settings.on_host(folder)));
}

bool is_other_davit(const Path& program, const Path& folder, const Settings& settings) {
  const auto real = real_path(find_on_host(settings, program).value_or(""));
  return real && name_of(*real).starts_with("davit") && parent_of(*real) != real_path(settings.on_host(folder));
}

EngineResult forget_programs(const Engine& engine, const Path& folder, const Settings& settings, bool dry_run) {
  Draft draft(settings, engine.name, engine.syntax, dry_run);
  const auto is_going = [&](const Path& program) {
    return will_be_missing(program, "davit-runtime", folder, settings) ||
           will_be_missing(program, "nvidia-container-runtime", folder, settings);
  };
  bool is_shared = false;
  for (const auto& path : draft.recorded_files()) {
    const auto config = draft.read(path);
    for (const auto& keys : handlers_in(config))
      is_shared |= is_other_davit(program_of(value_at(config, keys)), folder, settings);
  }
  return withdraw(engine, draft, !is_shared, is_going, dry_run);
}

EngineResult forget_nvidia_names(const Engine& engine, const Path& folder, const Settings& settings, bool dry_run) {
  // No other name runs the prestart hook.
  if (engine.name == oci_hook_engine().name) return undo_engine(engine, settings, dry_run);
  Draft draft(settings, engine.name, engine.syntax, dry_run);
  for (const auto& path : all_files(engine, draft)) {
    const auto config = draft.read(path);
    for (const auto& keys : handlers_in(config)) {
      const auto& handler = value_at(config, keys);
      const auto program = program_of(handler);
      if (!will_be_missing(program, "nvidia-container-runtime", folder, settings)) continue;
      const auto own = under(folder, program.ends_with(".cdi") ? "davit-runtime.cdi" : "davit-runtime.nvidia");
      draft.set(path, keys, nested(program_keys(handler), own));
    }
  }
  return finish(draft, {}, dry_run);
}

}  // namespace davit
