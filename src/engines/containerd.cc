// containerd 2 merges an imported file key by key. 1.6 and 1.7 let it replace a plugin's whole table, so there a
// drop-in would hide the user's CRI settings, and every later change to them. Versions 1 and 2 of the config, which
// those read, are therefore edited in the file whose table wins.

#include "engines/containerd.h"

#include "base/file.h"
#include "base/parsing.h"

namespace davit {
namespace {

constexpr int64_t kNewestVersion = 4;
constexpr const char* kRuncType = "io.containerd.runc.v2";

Keys handler_keys(const std::string& name) { return {"containerd", "runtimes", name}; }

std::string default_name(const Json& cri) {
  const auto name = string_at(cri, {"containerd", "default_runtime_name"});
  return name.empty() ? "runc" : name;
}

/// Only runc's shim can run another OCI runtime in its place.
bool uses_runc_shim(const Json& handler) {
  return string_at(handler, {"runtime_type"}).starts_with("io.containerd.runc.");
}

Json inherited_handler(const Json& cri) {
  for (const auto& name : {default_name(cri), std::string("runc"), std::string("crun")}) {
    const auto& handler = value_at(cri, handler_keys(name));
    // containerd 2 fills in the type of runc.
    if (uses_runc_shim(handler) || (name == "runc" && handler.is_object() && !handler.contains("runtime_type"))) {
      return handler;
    }
  }
  return Json::object();
}

/// As `merge_patch`, which searches the whole table for each key and so is slow on thousands of registries.
void merge_into(Json& table, const Json& other) {
  if (!table.is_object() || !other.is_object() || table.empty()) {
    table = other;
    return;
  }
  std::map<std::string, Json> merged;
  for (const auto& item : table.items()) merged[item.key()] = std::move(item.value());
  for (const auto& item : other.items()) merge_into(merged[item.key()], item.value());
  std::vector<KeyAndValue> members(std::make_move_iterator(merged.begin()), std::make_move_iterator(merged.end()));
  table = object_of(members);
}

Path import_path(const Path& importer, const Path& entry) {
  return normalized(entry.starts_with('/') ? entry : under(parent_of(importer), entry));
}

Strings containerd_files(Draft& draft, const Path& config) {
  Strings paths = {config};
  for (size_t i = 0; i < paths.size(); ++i) {
    for (const auto& entry : strings_at(draft.read(paths[i]), {"imports"})) {
      for (const auto& path : draft.matching(import_path(paths[i], entry))) add_once(paths, path);
    }
  }
  return paths;
}

/// An imported file may be of an older version than the config, or state none.
Keys table_in(const Json& file, int64_t version) {
  const bool is_older = version > 2 && number_at(file, {"version"}) == 2;
  return cri_table(is_older ? 2 : version);
}

bool is_cri_disabled(const Json& config) {
  const auto disabled = strings_at(config, {"disabled_plugins"});
  return contains(disabled, "cri") || contains(disabled, cri_table(2).back()) ||
         contains(disabled, cri_table(3).back());
}

void add_import(Draft& draft, const Path& config, const Path& drop_in, std::string_view seed) {
  if (contains(containerd_files(draft, config), drop_in)) return;
  // A pattern, since containerd fails on a plain name whose file is gone; but one that wakes no other file.
  auto pattern = under(parent_of(drop_in), "*.toml");
  if (draft.matching(pattern) != Strings{drop_in}) pattern = drop_in + "*";
  draft.set(config, {"imports"}, strings_at(draft.read(config), {"imports"}) + Strings{pattern}, seed);
}

Strings configure_containerd(Draft& draft, const EngineRequest& request, const Settings& settings) {
  const auto& config = request.config;
  const auto top = draft.read(config);
  const auto version =
      containerd_version(top.empty() && request.reported_config.is_object() ? request.reported_config : top, config);
  Strings notes;
  if (is_cri_disabled(top)) {
    notes.push_back(concat("handlers serve only Kubernetes, and ", config, " has the CRI plugin in disabled_plugins"));
    if (request.found_by_search) return notes;
  }
  if (version == 1) {
    notes.push_back(concat(config,
                           " is of version 1, whose handlers containerd 2 ignores; there, first rewrite it with: "
                           "containerd config migrate"));
  }
  const auto seed = concat("version = ", version, "\n");
  if (top.empty() && draft.text(config)) draft.set(config, {"version"}, version);

  auto cri = Json::object();
  auto target = config;
  for (const auto& path : containerd_files(draft, config)) {
    const auto file = draft.read_without_changes(path);
    if (const auto& table = value_at(file, table_in(file, version)); table.is_object()) merge_into(cri, table);
    if (!value_at(draft.read(path), cri_table(version)).is_null()) target = path;
  }
  if (const auto& reported = request.reported_config; reported.is_object()) {
    cri = value_at(reported, cri_table(containerd_version(reported, "containerd's report")));
  }

  if (version > 2 || (version == 2 && request.drop_in.starts_with('/'))) {
    const auto shadowed = value_at(draft.read_without_changes(target), cri_table(version));
    target = request.drop_in.starts_with('/') ? request.drop_in : under(parent_of(config), "conf.d/" + request.drop_in);
    const auto header = "# Written by davit. `davit setup --undo` removes it.\n" + seed;
    if (version == 2 && shadowed.is_object()) draft.set(target, cri_table(version), shadowed, header);
    if (!draft.text(target)) draft.set(target, {"version"}, version, header);
    add_import(draft, config, target, seed);
  }

  const auto paths = containerd_files(draft, config);
  const auto set = [&](const Keys& keys, const Json& value) {
    auto winner = target;
    for (auto path = std::ranges::find(paths, target); path != paths.end(); ++path) {
      const auto file = draft.read(*path);
      if (!value_at(file, table_in(file, version) + keys).is_null()) winner = *path;
    }
    draft.set(winner, table_in(draft.read(winner), version) + keys, value, seed);
  };
  if (request.enable_cdi) set({"enable_cdi"}, true);
  if (request.set_default) set({"containerd", "default_runtime_name"}, request.handlers[0].name);
  // 1.6 and 1.7 forget their built-in runc as soon as the file lists any handler.
  if (version <= 2 && value_at(draft.read(target), cri_table(version) + Keys{"containerd", "runtimes"}).empty()) {
    auto runc = value_at(cri, handler_keys("runc"));
    if (!runc.contains("runtime_type")) runc["runtime_type"] = kRuncType;
    set(handler_keys("runc"), runc);
  }
  for (const auto& handler : request.handlers) set(handler_keys(handler.name), containerd_handler(cri, handler));
  if (request.set_default && !string_at(cri, {"containerd", "default_runtime", "runtime_type"}).empty()) {
    notes.emplace_back("the old table containerd.default_runtime overrides the default handler; remove it");
  }
  return notes + runtime_mismatch(inherited_handler(cri), settings);
}

}  // namespace

int64_t containerd_version(const Json& config, const Path& source) {
  if (!config.contains("version")) return config.empty() ? 2 : 1;
  const auto version = number_at(config, {"version"}).value_or(0);
  if (version < 1 || version > kNewestVersion) {
    throw BadInput(
        concat(source, " has version ", to_text(config["version"]), ", and davit knows 1 to ", kNewestVersion),
        "write it as a plain number, or upgrade davit");
  }
  return version;
}

Keys cri_table(int64_t version) {
  return {"plugins", version == 1   ? "cri"
                     : version == 2 ? "io.containerd.grpc.v1.cri"
                                    : "io.containerd.cri.v1.runtime"};
}

Json containerd_handler(const Json& cri, const RuntimeHandler& handler) {
  auto table = inherited_handler(cri);
  if (const auto& existing = value_at(cri, handler_keys(handler.name)); existing.is_object())
    table.merge_patch(existing);
  if (!uses_runc_shim(table)) table["runtime_type"] = kRuncType;
  table.merge_patch(nested({"options", "BinaryName"}, handler.program));
  return table;
}

Engine containerd_engine() {
  return {.name = "containerd",
          .program = "containerd",
          .config = "/etc/containerd/config.toml",
          .syntax = Document::Syntax::kToml,
          .restart = "systemctl restart containerd",
          .configure = configure_containerd,
          .files = containerd_files};
}

}  // namespace davit
