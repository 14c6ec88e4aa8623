#include "admission/pod_edits.h"

#include "k8s/resource_names.h"

namespace davit {

void require_one_of(Json& pod, const std::vector<k8s::NodeRequirements>& alternatives) {
  auto& terms =
      pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
  std::vector<Json> choices;
  for (const auto& alternative : alternatives) {
    auto& expressions = choices.emplace_back();
    for (const auto& [key, operation, values, is_field] : alternative) {
      expressions.push_back({{"key", key}, {"operator", operation}});
      if (!values.empty()) expressions.back()["values"] = values;
    }
  }
  auto narrowed = Json::array();
  for (const auto& term : terms.empty() ? Json::array({Json::object()}) : terms) {
    const auto is_in_term = [&](const Json& expression) {
      return contains(at(term, {"matchExpressions"}), expression);
    };
    if (std::ranges::any_of(choices,
                            [&](const Json& one) { return std::all_of(one.begin(), one.end(), is_in_term); })) {
      narrowed.push_back(term);
      continue;
    }
    for (const auto& choice : choices) {
      narrowed.push_back(term);
      for (const auto& expression : choice) narrowed.back()["matchExpressions"].push_back(expression);
    }
  }
  terms = std::move(narrowed);
}

void record_change(Json& pod, const std::string& change) {
  constexpr const char* kAnnotation = "davit.dev/admission";
  auto changes = split(string_at(pod, {"metadata", "annotations", kAnnotation}), ";");
  add_once(changes, change);
  pod["metadata"]["annotations"][kAnnotation] = join(changes, "; ");
}

std::vector<Json*> containers_of_pod(Json& pod) {
  std::vector<Json*> containers;
  for (const auto* list : {"initContainers", "containers"}) {
    if (!at(pod, {"spec", list}).is_array()) continue;
    for (auto& container : pod["spec"][list]) containers.push_back(&container);
  }
  return containers;
}

std::map<std::string, int64_t> gpu_counts_of(const k8s::Resources& requests) {
  std::map<std::string, int64_t> counts;
  for (const auto& [name, amount] : requests) {
    if (is_gpu_resource(name) && !is_share_of_gpu(name) && amount.value() > 0)
      counts[name] = std::min<int64_t>(amount.value(), INT32_MAX);
  }
  return counts;
}

}  // namespace davit
