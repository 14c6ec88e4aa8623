#include "inject/refresh.h"

#include "base/file.h"
#include "base/state_file.h"
#include "base/yaml.h"
#include "host/device_nodes.h"
#include "host/discover.h"
#include "inject/cdi_registry.h"

namespace davit {

DAVIT_JSON_STRUCT(CdiOptions, mode, kind, name_strategies, device_ids, all_device)

namespace {

constexpr int kFormat = 1;

/// The settings that a command's flags can change, which a later refresh must repeat.
Json flagged_settings(const Settings& settings) {
  return {{"driver",
           {{"root", settings.driver_root},
            {"dev-root", settings.dev_root},
            {"library-paths", settings.library_paths},
            {"config-paths", settings.config_paths}}},
          {"runtime", {{"hook-path", settings.hook_path}}},
          {"container",
           {{"forward-compatibility", settings.forward_compatibility},
            {"compat-dir", settings.compat_dir},
            {"device-groups", settings.device_groups}}}};
}

Path default_spec(const Settings& settings) {
  return settings.spec_dirs.empty() ? "" : under(settings.spec_dirs.back(), "davit.json");
}

std::string spec_text(const Path& path, const Json& spec) {
  return path.ends_with(".json") ? pretty(spec) : to_yaml(spec);
}

/// The specs that users had davit write: their paths, with how each was made and the hash of what was written.
class SavedSpecs {
 public:
  explicit SavedSpecs(const Settings& settings) : file_(under(settings.state_dir, "cdi-specs.json"), kFormat) {
    const auto stored = file_.read().value_or(Json());
    // One that was since edited, replaced or deleted is no longer davit's.
    for (const auto& item : at(stored, {"specs"}).items()) {
      if (contains(strings_at(item.value(), {"hashes"}), hash_of(read_value(item.key()))))
        specs[item.key()] = item.value();
    }
  }

  /// The record comes first and holds both hashes, so that a kill between the two writes disowns nothing.
  void write(const Path& path, const Json& spec, Json recipe) {
    const auto text = spec_text(path, spec);
    recipe["hashes"] = Strings{hash_of(text)};
    if (specs.contains(path)) recipe["hashes"].push_back(hash_of(read_value(path)));
    specs[path] = std::move(recipe);
    file_.write({{"specs", specs}});
    write_file(path, text);
  }

  void forget_all() { remove_all(file_.path()); }

  Json specs = Json::object();

 private:
  static std::string hash_of(std::string_view text) { return hex(stable_hash(trim(text))); }

  StateFile<Json> file_;
};

/// Another file in the folder of `path` that defines `kind`. Engines refuse a device that two files there define.
Path conflicting_spec(const Path& path, const std::string& kind) {
  const CdiRegistry neighbours({parent_of(path)});
  for (const auto& spec : neighbours.specs()) {
    if (spec.path != path && spec.content["kind"] == kind) return spec.path;
  }
  return {};
}

/// The default spec would win over a user's own, device by device.
bool replaces_default(const Path& path, const CdiOptions& options, const Settings& settings) {
  const auto is_its = [&](const Path& folder) { return real_path(folder) == real_path(parent_of(path)); };
  return options.kind == CdiOptions().kind && std::ranges::any_of(settings.spec_dirs, is_its) &&
         real_path(path) != real_path(default_spec(settings));
}

Fd lock_specs(const Settings& settings) {
  if (::mkdir(settings.state_dir.c_str(), 0755) == 0) ::chmod(settings.state_dir.c_str(), 0755);
  return lock_file(under(settings.state_dir, "cdi-specs.lock"), std::chrono::minutes(1));
}

template <typename Action>
void attempt(Refreshed& result, const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    result.failures.push_back(error);
  }
}

void take_node(Refreshed& result, Host host, const Settings& settings) {
  result.host = std::move(host);
  prepare_devices(result.host.devices, settings);
  result.warnings = result.host.warnings;
  if (auto advice = selinux_advice(settings); !advice.empty()) result.warnings.push_back(std::move(advice));
}

}  // namespace

std::string selinux_advice(const Settings& settings) {
  if (!selinux_is_enforcing(settings)) return {};
  for (const auto* name : {"container_use_devices", "container_use_xserver_devices"}) {
    if (read_value(settings.on_host(under("sys/fs/selinux/booleans", name))).starts_with('1')) return {};
  }
  return "SELinux keeps rootless and `--gpus` containers from the host's device nodes; allow them with: "
         "setsebool -P container_use_devices on";
}

Refreshed refresh_host(const Settings& settings, bool is_urgent) {
  Refreshed result;
  auto found = driver_on_host(settings);
  result.store_is_put_off = found && is_urgent && store_needs_long_copy(settings, found->driver);
  if (found && !result.store_is_put_off) attempt(result, [&] { result.store = update_store(settings, found->driver); });
  // The cache would distrust a search that is older than the store.
  if (result.store.linked + result.store.copied > 0) found.reset();
  take_node(result, discover(settings, Freshness::kFresh, found), settings);
  return result;
}

Refreshed recheck_host(const Settings& settings, const Driver& known) {
  Refreshed result;
  take_node(result, discover(settings, Freshness::kFreshGpus), settings);
  const auto same_source = [](const DriverFile& a, const DriverFile& b) { return a.source == b.source; };
  return std::ranges::equal(result.host.driver.files, known.files, same_source) ? result : refresh_host(settings);
}

Refreshed refresh(const Settings& settings) {
  // Taken first, so that of two refreshes the later view is written last.
  const Fd lock = lock_specs(settings);
  auto result = refresh_host(settings);
  if (result.host.is_partial) {
    result.failures.emplace_back("the CDI specs are left as they are, as this process's device cgroup hides some GPUs",
                                 "run this outside the job or container");
    return result;
  }
  // Each is written even if unchanged: an engine caches the device numbers that it read with it.
  SavedSpecs saved(settings);
  const auto recipes = saved.specs;
  bool is_replaced = false;
  for (const auto& item : recipes.items()) {
    attempt(result, [&] {
      auto own = settings;
      apply_config(at(item.value(), {"settings"}), item.key(), own);
      own.csv_files = strings_at(item.value(), {"csv", "files"});
      own.csv_ignored = strings_at(item.value(), {"csv", "ignored"});
      if (at(item.value(), {"csv", "mode"}) == true) own.mode = "csv";
      const bool same_view = flagged_settings(own)["driver"] == flagged_settings(settings)["driver"] &&
                             own.csv_files.empty() && own.csv_ignored.empty() && own.mode == settings.mode;
      const auto options = at(item.value(), {"options"}).get<CdiOptions>();
      saved.write(item.key(), make_cdi_spec(same_view ? result.host : discover(own, Freshness::kFresh), options, own),
                  item.value());
      result.specs.push_back(item.key());
      is_replaced |= replaces_default(item.key(), options, settings);
    });
  }
  const auto path = default_spec(settings);
  if (path.empty() || contains(result.specs, path)) return result;
  attempt(result, [&] {
    if (is_replaced) return remove_all(path);
    const auto is_bare_mig = [](const Gpu& gpu) { return gpu.mig_enabled == true && gpu.mig_devices.empty(); };
    if (!result.host.gpus.empty() && std::ranges::all_of(result.host.gpus, is_bare_mig)) {
      result.warnings.emplace_back("every GPU is in MIG mode with no instance, so there is no CDI spec");
      return remove_all(path);
    }
    const auto conflict = conflicting_spec(path, CdiOptions().kind);
    if (conflict.empty()) {
      write_file(path, pretty(make_cdi_spec(result.host, {}, settings)));
      return result.specs.push_back(path);
    }
    remove_all(path);
    result.warnings.push_back(
        concat(conflict, " already defines nvidia.com/gpu, so davit writes no spec; remove it to use davit's"));
  });
  return result;
}

void save_cdi_spec(const Path& path, const Json& spec, const CdiOptions& options, const Settings& settings) {
  const Fd lock = lock_specs(settings);
  // Only what differs from the config files is noted, so that a later change to them still takes effect.
  auto flagged = flagged_settings(settings);
  const auto configured = flagged_settings(load_settings());
  for (const auto& table : configured.items()) {
    for (const auto& key : table.value().items()) {
      if (flagged[table.key()][key.key()] == key.value()) flagged[table.key()].erase(key.key());
    }
  }
  if (lock) {
    const Json csv = {
        {"files", settings.csv_files}, {"ignored", settings.csv_ignored}, {"mode", settings.mode == "csv"}};
    SavedSpecs(settings).write(path, spec, {{"options", options}, {"settings", flagged}, {"csv", csv}});
  } else {
    write_file(path, spec_text(path, spec));  // a user without access to the state folder
  }
  if (lock && replaces_default(path, options, settings)) remove_all(default_spec(settings));
}

Strings remove_cdi_specs(const Settings& settings, const std::function<bool(const Path&)>& is_meant) {
  SavedSpecs saved(settings);
  Strings paths;
  for (const auto& item : saved.specs.items()) paths.push_back(item.key());
  if (exists(default_spec(settings))) add_once(paths, default_spec(settings));
  if (std::erase_if(paths, std::not_fn(is_meant)) == 0) saved.forget_all();
  for (const auto& path : paths) remove_all(path);
  return paths;
}

}  // namespace davit
