#include "sharing/mig_config.h"

#include "base/error.h"
#include "base/yaml.h"
#include "plan/select.h"

namespace davit {
namespace {

[[noreturn]] void refuse_value(const std::string& where, std::string_view wanted, const Json& value) {
  throw BadInput(concat(where, " must be ", wanted, ", not ", printable(to_text(value).substr(0, 100))),
                 "`davit mig export` prints an example");
}

/// The same with its keys in lower case. One that is not `known` is BadInput.
Json with_known_keys(const Json& object, const Strings& known, const std::string& where) {
  if (!object.is_object()) refuse_value(where, "a set of keys", object);
  auto lowered = Json::object();
  for (const auto& item : object.items()) {
    const auto key = lower(trim(item.key()));
    if (!contains(known, key)) {
      const auto advice = suggest(key, known);
      throw BadInput(concat(where, " has the unknown key ", quote(item.key())),
                     advice.empty() ? "use " + join(known, ", ") : advice);
    }
    lowered[key] = item.value();
  }
  return lowered;
}

std::string word_in(const Json& value) {
  return lower(trim(value.is_string() ? value.get<std::string>() : to_text(value)));
}

Json as_list(const Json& value) { return value.is_array() || value.is_null() ? value : Json::array({value}); }

MigRule read_rule(const Json& given, const std::string& where) {
  const auto entry = with_known_keys(given, {"devices", "device-filter", "mig-enabled", "mig-devices"}, where);
  MigRule rule;
  const auto& devices = at(entry, {"devices"});
  if (devices.empty()) refuse_value(where + ".devices", "all, or a list of GPUs", devices);
  for (const auto& device : word_in(devices) == "all" ? Json() : as_list(devices)) {
    if (!device.is_string() && !device.is_number_integer())
      refuse_value(where + ".devices", "all, or a list of GPUs", devices);
    rule.devices.push_back(word_in(device));
  }
  for (const auto& filter : as_list(at(entry, {"device-filter"}))) {
    const auto word = cut(word_in(filter), ":").first;
    const auto id = word.starts_with("0x") ? parse_number<uint32_t>(word.substr(2), 16) : parse_number<uint32_t>(word);
    if (!id && !word.empty()) refuse_value(where + ".device-filter", "a PCI id such as 0x233010DE", filter);
    if (id) rule.pci_ids.push_back(*id);
  }
  const auto enabled = word_in(at(entry, {"mig-enabled"}));
  if (!contains(Strings{"true", "false", "yes", "no"}, enabled))
    refuse_value(where + ".mig-enabled", "true or false", at(entry, {"mig-enabled"}));
  rule.enabled = enabled == "true" || enabled == "yes";
  const auto& counts = at(entry, {"mig-devices"});
  // A file that was cut short must not read as one that removes every device.
  if (rule.enabled ? !counts.is_object() : !counts.empty()) {
    refuse_value(where + ".mig-devices", rule.enabled ? "profiles with their counts, or {}" : "absent while MIG is off",
                 counts);
  }
  for (const auto& item : counts.items()) {
    const auto count = parse_number(word_in(item.value()));
    if (!count || *count < 0 || *count > kMaxMigCount)
      refuse_value(concat(where, ".mig-devices.", printable(item.key())), "a count up to 64", item.value());
    if (counts.size() > 64) refuse_value(where + ".mig-devices", "at most 64 profiles", counts);
    rule.counts[lower(trim(item.key()))] += *count;
  }
  return rule;
}

std::string in_label_form(std::string name) {
  std::ranges::replace(name, '+', '.');
  return name;
}

}  // namespace

MigConfigs read_mig_configs(const Json& configs, const std::string& source) {
  if (!configs.is_object() || configs.empty())
    refuse_value(source + ": mig-configs", "configurations by name", configs);
  MigConfigs result;
  for (const auto& item : configs.items()) {
    const auto where = concat(source, ": ", printable(item.key().substr(0, 100)));
    if (!item.value().is_array() || item.value().empty()) refuse_value(where, "a list of entries", item.value());
    auto& config = result[item.key()];
    for (const auto& entry : item.value()) config.push_back(read_rule(entry, concat(where, "[", config.size(), "]")));
  }
  return result;
}

MigConfigs parse_mig_file(std::string_view text, const std::string& source) {
  const auto file = with_known_keys(parse_yaml(without_bom(text, source), source), {"version", "mig-configs"}, source);
  if (word_in(at(file, {"version"})) != "v1") refuse_value(source + ": version", "v1", at(file, {"version"}));
  return read_mig_configs(at(file, {"mig-configs"}), source);
}

MigConfig choose_mig_config(const MigConfigs& configs, const std::string& name) {
  if (const auto found = configs.find(name); found != configs.end()) return found->second;
  if (name.empty() && configs.size() == 1) return configs.begin()->second;
  if (name == "all-disabled" || name == "all-enabled") return {{.enabled = name == "all-enabled"}};
  if (name == "all-balanced" || (name.starts_with("all-") && has_substring(name, "g."))) {
    return {{.enabled = true, .stock = name.substr(4)}};
  }
  Strings names;
  for (const auto& [known, config] : configs) names.push_back(printable(known));
  names.insert(names.end(), {"all-disabled", "all-enabled", "all-balanced", "all-PROFILE"});
  throw BadInput(name.empty() ? "no MIG configuration was named" : "there is no MIG configuration " + quote(name),
                 "choose from " + join(names, ", "));
}

const MigRule* rule_for(const MigConfig& config, const Host& host, const MigGpu& gpu) {
  const auto names_it = [&](const std::string& name) { return is_named(host, *gpu.gpu, name); };
  for (auto rule = config.rbegin(); rule != config.rend(); ++rule) {
    if (!rule->pci_ids.empty() && !contains(rule->pci_ids, gpu.pci_id)) continue;
    // `all` is all that can be divided.
    if (rule->devices.empty() ? gpu.capable : std::ranges::any_of(rule->devices, names_it)) return &*rule;
  }
  return nullptr;
}

std::optional<MigCounts> counts_for(const MigRule& rule, const MigProfiles& profiles) {
  if (rule.stock.empty()) return rule.counts;
  std::map<int, const MigProfile*> plainest;
  for (const auto& profile : profiles) {
    if (in_label_form(profile.name) == in_label_form(rule.stock)) return MigCounts{{profile.name, profile.max_count}};
    auto& best = plainest[profile.slices];
    if (profile.name.ends_with("gb") && (!best || profile.size < best->size)) best = &profile;
  }
  if (rule.stock != "balanced" || !plainest[1] || !plainest[2]) return std::nullopt;
  MigCounts counts = {{plainest[1]->name, 2}, {plainest[2]->name, 1}};
  if (plainest[3]) counts[plainest[3]->name] = 1;
  return counts;
}

Json export_mig(const std::vector<MigGpu>& gpus) {
  auto entries = Json::array();
  for (const auto& gpu : gpus) {
    Json entry = {{"devices", Json::array()}, {"mig-enabled", gpu.enabled}};
    if (gpu.enabled) entry["mig-devices"] = counts_of(gpu.profiles, gpu.layout);
    auto alike = std::find_if(entries.begin(), entries.end(), [&](const Json& other) {
      return other["mig-enabled"] == gpu.enabled && at(other, {"mig-devices"}) == at(entry, {"mig-devices"});
    });
    if (alike == entries.end()) alike = entries.insert(entries.end(), entry);
    (*alike)["devices"].push_back(gpu.gpu->index);
  }
  if (entries.size() == 1) entries[0]["devices"] = "all";
  return entries;
}

}  // namespace davit
