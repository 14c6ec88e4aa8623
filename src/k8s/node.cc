#include "k8s/node.h"

namespace davit::k8s {

Metadata Metadata::parse(const Json& object) {
  const auto& metadata = at(object, {"metadata"});
  const auto texts = [&](const char* key) {
    Labels found;
    for (const auto& item : at(metadata, {key}).items()) found[item.key()] = scalar_text(item.value());
    return found;
  };
  return {string_at(metadata, {"namespace"}),
          string_at(metadata, {"name"}),
          string_at(metadata, {"uid"}),
          string_at(metadata, {"resourceVersion"}),
          texts("labels"),
          texts("annotations"),
          !at(metadata, {"deletionTimestamp"}).is_null()};
}

Node Node::parse(const Json& object) {
  Node node{Metadata::parse(object),
            at(object, {"spec", "unschedulable"}) == true,
            {},
            Resources::parse(at(object, {"status", "capacity"})),
            Resources::parse(at(object, {"status", "allocatable"})),
            {}};
  for (const auto& taint : at(object, {"spec", "taints"})) {
    node.taints.push_back({string_at(taint, {"key"}), scalar_text(at(taint, {"value"})), string_at(taint, {"effect"})});
  }
  for (const auto& condition : at(object, {"status", "conditions"})) {
    node.conditions[string_at(condition, {"type"})] = {
        string_at(condition, {"status"}), string_at(condition, {"message"}), string_at(condition, {"reason"})};
  }
  return node;
}

}  // namespace davit::k8s
