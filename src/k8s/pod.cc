#include "k8s/pod.h"

namespace davit::k8s {
namespace {

NodeRequirements parse_term(const Json& term) {
  NodeRequirements requirements;
  for (const bool is_field : {false, true}) {
    for (const auto& one : at(term, {is_field ? "matchFields" : "matchExpressions"})) {
      requirements.push_back(
          {string_at(one, {"key"}), string_at(one, {"operator"}), strings_at(one, {"values"}), is_field});
    }
  }
  return requirements;
}

}  // namespace

Container Container::parse(const Json& container) {
  Container parsed{string_at(container, {"name"}),
                   Resources::parse(at(container, {"resources", "requests"})),
                   string_at(container, {"restartPolicy"}) == "Always",
                   {}};
  parsed.requests.merge(Resources::parse(at(container, {"resources", "limits"})));
  for (const auto& variable : at(container, {"env"})) {
    if (!variable.contains("valueFrom")) parsed.env[string_at(variable, {"name"})] = string_at(variable, {"value"});
  }
  return parsed;
}

bool Toleration::tolerates(const Taint& taint) const {
  if (!effect.empty() && effect != taint.effect) return false;
  if (operation == "Exists") return key.empty() || key == taint.key;
  return (operation.empty() || operation == "Equal") && key == taint.key && value == taint.value;
}

std::optional<std::string> NodeRequirement::value_on(const Node& node) const {
  if (is_field) return key == "metadata.name" ? std::optional(node.name) : std::nullopt;
  return node.labels.contains(key) ? std::optional(node.label(key)) : std::nullopt;
}

bool NodeRequirement::holds_on(const Node& node) const {
  const auto value = value_on(node);
  if (operation == "Exists" || operation == "DoesNotExist") return value.has_value() == (operation == "Exists");
  if (operation == "In" || operation == "NotIn") return (value && contains(values, *value)) == (operation == "In");
  const auto number = parse_number<int64_t>(value.value_or(""));
  const auto bound = parse_number<int64_t>(join(values, ","));
  return number && bound && (operation == "Gt" ? *number > *bound : operation == "Lt" && *number < *bound);
}

const NodeRequirement* first_unmet(const NodeRequirements& requirements, const Node& node) {
  const auto unmet = std::ranges::find_if(requirements, [&](const auto& one) { return !one.holds_on(node); });
  return unmet == requirements.end() ? nullptr : &*unmet;
}

Pod Pod::parse(const Json& object) {
  const auto& spec = at(object, {"spec"});
  Pod pod;
  static_cast<Metadata&>(pod) = Metadata::parse(object);
  pod.node_name = string_at(spec, {"nodeName"});
  for (const auto& container : at(spec, {"initContainers"})) pod.init_containers.push_back(Container::parse(container));
  for (const auto& container : at(spec, {"containers"})) pod.containers.push_back(Container::parse(container));
  pod.overhead = Resources::parse(at(spec, {"overhead"}));
  for (const auto& one : at(spec, {"tolerations"})) {
    pod.tolerations.push_back(
        {string_at(one, {"key"}), string_at(one, {"operator"}), string_at(one, {"value"}), string_at(one, {"effect"})});
  }
  for (const auto& label : at(spec, {"nodeSelector"}).items()) {
    pod.node_selector.push_back({label.key(), "In", {scalar_text(label.value())}});
  }
  const auto& terms =
      at(spec, {"affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"});
  if (!terms.is_null()) std::ranges::transform(terms, std::back_inserter(pod.affinity_terms.emplace()), parse_term);
  return pod;
}

Resources Pod::effective_requests() const {
  Resources running;
  Resources peak;
  const auto start = [&](const Container& container, bool keeps_running) {
    for (auto [name, amount] : container.requests) {
      amount += running[name];
      peak[name] = std::max(peak[name], amount);
      if (keeps_running) running[name] = amount;
    }
  };
  for (const auto& container : init_containers) start(container, container.is_sidecar);
  for (const auto& container : containers) start(container, true);
  for (const auto& [name, amount] : overhead) peak[name] += amount;
  return peak;
}

bool Pod::is_repelled_by(const Taint& taint) const {
  return taint.effect != "PreferNoSchedule" &&
         std::ranges::none_of(tolerations, [&](const Toleration& one) { return one.tolerates(taint); });
}

bool Pod::affinity_admits(const Node& node) const {
  return !affinity_terms || std::ranges::any_of(*affinity_terms, [&](const NodeRequirements& term) {
    return !term.empty() && !first_unmet(term, node);
  });
}

}  // namespace davit::k8s
