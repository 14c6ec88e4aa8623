#include "inject/cdi_registry.h"

#include "base/error.h"
#include "base/file.h"
#include "base/yaml.h"
#include "inject/cdi_spec.h"

namespace davit {
namespace {

using Type = Json::value_t;
constexpr Type kText = Type::string;
constexpr Type kList = Type::array;
constexpr Type kMap = Type::object;
constexpr Type kNumber = Type::number_integer;
constexpr size_t kMaxListItems = 10'000;
constexpr std::string_view kHookStages[] = {"prestart",       "createRuntime", "createContainer",
                                            "startContainer", "poststart",     "poststop"};

struct Field {
  std::string_view name;
  Type type;
  bool required = false;
};

BadInput invalid_spec(const std::string& where, const std::string& cause, const std::string& remedy = {}) {
  return BadInput(concat(where, " ", cause), remedy.empty() ? "correct the spec, or generate it again" : remedy);
}

/// As the engines do, an unknown field rejects the file, a bare YAML scalar serves as text, and empty text is absent.
void check_fields(Json& object, std::initializer_list<Field> fields, const std::string& where) {
  if (!object.is_object()) throw invalid_spec(where, "is not a mapping");
  auto checked = Json::object();
  for (const auto& item : object.items()) {
    const auto* field = std::ranges::find(fields, lower(item.key()), [](const Field& f) { return lower(f.name); });
    if (field == fields.end()) {
      Strings names;
      for (const auto& known : fields) names.emplace_back(known.name);
      throw invalid_spec(where, concat("has the unknown field ", quote(item.key())), suggest(item.key(), names));
    }
    auto& value = item.value();
    if (value.is_null() || (field->type == kText && value.is_string() && string_at(value, {}).empty())) continue;
    if (field->type == kText && value.is_primitive() && !value.is_string()) value = to_text(value);
    if (field->type == kNumber ? !value.is_number_integer() : value.type() != field->type) {
      throw invalid_spec(where, concat("has a value of the wrong type for ", field->name));
    }
    if (field->type == kList && value.size() > kMaxListItems) {
      throw invalid_spec(where, concat("passes the limit of ", kMaxListItems, " ", field->name),
                         "split it into several");
    }
    checked[field->name] = std::move(value);
  }
  for (const auto& field : fields) {
    if (field.required && !checked.contains(field.name)) throw invalid_spec(where, concat("lacks ", field.name));
  }
  object = std::move(checked);
}

void check_each(Json& object, const char* list, std::initializer_list<Field> fields, const std::string& where) {
  if (!object.contains(list)) return;
  for (auto& item : object[list]) check_fields(item, fields, concat(where, ": an item of ", list));
}

void check_variables(const Json& owner, const Path& source) {
  for (const auto& variable : at(owner, {"env"})) {
    // The value may be a secret.
    if (const auto [name, value] = cut(string_at(variable, {}), "="); name.empty() || variable == name) {
      throw invalid_spec(source, "has an item of env that is not NAME=VALUE");
    }
  }
}

void check_values(const Json& edits, const Path& source) {
  check_variables(edits, source);
  for (const auto& node : at(edits, {"deviceNodes"})) {
    if (const auto type = string_at(node, {"type"}); type.size() > 1 || !has_substring("bcup", type)) {
      throw invalid_spec(source, concat("has the device type ", quote(type)), "use b, c, u or p");
    }
    if (const auto access = string_at(node, {"permissions"});
        access != "none" && access.find_first_not_of("rwm") != access.npos) {
      throw invalid_spec(source, concat("has the permissions ", quote(access)), "use any of r, w and m, or none");
    }
  }
  for (const auto& hook : at(edits, {"hooks"})) {
    if (const auto stage = string_at(hook, {"hookName"}); !contains(kHookStages, stage)) {
      throw invalid_spec(source, concat("has the hookName ", quote(stage)),
                         "use one of OCI's, such as createContainer");
    }
    check_variables(hook, source);
  }
}

void check_edits(Json& owner, const Path& source) {
  if (!owner.contains("containerEdits")) return;
  auto& edits = owner["containerEdits"];
  check_fields(edits,
               {{"env", kList},
                {"deviceNodes", kList},
                {"mounts", kList},
                {"hooks", kList},
                {"additionalGids", kList},
                {"intelRdt", kMap},
                {"netDevices", kList}},
               source + ": containerEdits");
  check_each(edits, "deviceNodes",
             {{"path", kText, true},
              {"hostPath", kText},
              {"type", kText},
              {"major", kNumber},
              {"minor", kNumber},
              {"fileMode", kNumber},
              {"permissions", kText},
              {"uid", kNumber},
              {"gid", kNumber}},
             source);
  check_each(edits, "mounts",
             {{"hostPath", kText, true}, {"containerPath", kText, true}, {"options", kList}, {"type", kText}}, source);
  check_each(edits, "hooks",
             {{"hookName", kText, true}, {"path", kText, true}, {"args", kList}, {"env", kList}, {"timeout", kNumber}},
             source);
  check_each(edits, "netDevices", {{"hostInterfaceName", kText, true}, {"name", kText, true}}, source);
  check_values(edits, source);
  if (!edits.contains("hooks")) return;
  for (auto& hook : edits["hooks"]) {
    if (!hook.contains("args")) continue;
    for (auto& word : hook["args"]) word = word.is_string() ? word : Json(to_text(word));
  }
}

void check_names(const Json& spec, const Path& source) {
  if (const auto kind = string_at(spec, {"kind"}); !is_cdi_kind(kind)) {
    const auto [vendor, name] = cut(kind, "/");
    const bool crashes = vendor.size() == 1 || name.size() == 1;
    throw invalid_spec(source, concat("has the kind ", quote(kind), crashes ? ", on which Docker crashes" : ""),
                       "use vendor/class, each of two or more characters, as in nvidia.com/gpu");
  }
  std::set<std::string> names;
  for (const auto& device : spec["devices"]) {
    const auto name = string_at(device, {"name"});
    if (!is_cdi_device_name(name)) {
      throw invalid_spec(source, concat("has the device name ", quote(name)),
                         "use letters and digits, with _ - . or : between them");
    }
    if (!names.insert(name).second) throw invalid_spec(source, concat("defines the device ", quote(name), " twice"));
    const auto& edits = device["containerEdits"];
    if (std::all_of(edits.begin(), edits.end(), [](const Json& list) { return list.is_array() && list.empty(); })) {
      throw invalid_spec(source, concat("has no edits for the device ", quote(name)));
    }
  }
  if (names.empty()) throw invalid_spec(source, "has no devices");
}

/// A version newer than any that davit knows passes, as the engine may know it.
void check_version(const Json& spec, const Path& source) {
  const auto lowest = lowest_cdi_version(spec);
  if (stated_cdi_version(spec) >= Version::parse(lowest)) return;
  throw invalid_spec(source, concat("has the cdiVersion ", quote(string_at(spec, {"cdiVersion"}))),
                     concat("what it uses needs ", lowest, " or later"));
}

}  // namespace

Json parse_cdi_spec(std::string_view text, const Path& source) {
  auto spec = trim(without_bom(text, source)).starts_with('{') && !source.ends_with(".yaml") ? parse_json(text, source)
                                                                                             : parse_yaml(text, source);
  check_fields(spec,
               {{"cdiVersion", kText, true},
                {"kind", kText, true},
                {"annotations", kMap},
                {"devices", kList, true},
                {"containerEdits", kMap}},
               source);
  check_each(spec, "devices", {{"name", kText, true}, {"annotations", kMap}, {"containerEdits", kMap, true}}, source);
  check_edits(spec, source);
  for (auto& device : spec["devices"]) check_edits(device, source);
  check_names(spec, source);
  check_version(spec, source);
  return spec;
}

CdiRegistry::CdiRegistry(const Strings& folders) : folders_(folders) {
  for (const auto& folder : folders) {
    for (const auto& name : list_folder(folder)) {
      const auto status = status_of(under(folder, name));
      if (!status || !S_ISREG(status->st_mode) || !(name.ends_with(".json") || name.ends_with(".yaml"))) continue;
      try {
        add(under(folder, name));
      } catch (const BadInput& error) {
        problems_.push_back(one_line(error));
      }
    }
  }
  for (const auto& [name, device] : devices_) {
    if (!device.conflict.empty()) add_once(problems_, device.conflict);
  }
}

void CdiRegistry::add(const Path& path) {
  specs_.push_back({path, parse_cdi_spec(read_file(path).value_or(""), path)});
  const auto& spec = specs_.back().content;
  for (const auto& entry : spec["devices"]) {
    const auto kind = string_at(spec, {"kind"});
    Device device{specs_.size() - 1, entry["containerEdits"]};
    const auto [known, added] = devices_.emplace(concat(kind, "=", string_at(entry, {"name"})), device);
    if (added) continue;
    device.conflict = known->second.conflict;
    if (const auto& other = specs_[known->second.spec].path; parent_of(other) == parent_of(path)) {
      device.conflict = concat(other, " and ", path, " define the same ", kind, " devices; remove one");
    }
    known->second = std::move(device);
  }
}

std::vector<Json> CdiRegistry::edits_for(const Strings& names) const {
  std::vector<Json> edits;
  std::set<size_t> specs_used;
  Strings unknown;
  for (const auto& name : names) {
    const auto device = devices_.find(name);
    if (device == devices_.end() || !device->second.conflict.empty()) {
      unknown.push_back(name);
      continue;
    }
    const auto spec = device->second.spec;
    if (specs_used.insert(spec).second) edits.push_back(at(specs_[spec].content, {"containerEdits"}));
    edits.push_back(device->second.edits);
  }
  if (unknown.empty()) return edits;
  throw Error(concat("unresolvable CDI devices ", join(unknown, ", ").substr(0, 500), " in ", join(folders_, " and ")),
              problems_.empty() ? "see the names with: davit cdi list" : problems_[0]);
}

}  // namespace davit
