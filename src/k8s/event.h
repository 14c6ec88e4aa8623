#pragma once

#include "base/clock.h"
#include "base/json.h"
#include "k8s/paths.h"

namespace davit {

/// Room for a dry run to name each pod of a full node. The core API, unlike events.k8s.io, sets no limit.
constexpr size_t kMaxEventBytes = 16 << 10;

/// The kubelet gives a Node's name as its uid in events, and `kubectl describe` looks for that.
inline Json node_subject(const std::string& name) {
  return {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", name}, {"uid", name}};
}

inline Json pod_subject(const std::string& name_space, const std::string& name, const std::string& uid) {
  return {{"apiVersion", "v1"}, {"kind", "Pod"}, {"namespace", name_space}, {"name", name}, {"uid", uid}};
}

inline Json make_event(const Json& subject, const std::string& reason, const std::string& message, bool is_warning,
                       const Json& source) {
  const auto now = utc_text(std::time(nullptr));
  return {{"metadata", {{"generateName", "davit-"}}},
          {"involvedObject", subject},
          {"type", is_warning ? "Warning" : "Normal"},
          {"reason", reason},
          {"message", message.substr(0, kMaxEventBytes)},
          {"source", source},
          {"firstTimestamp", now},
          {"lastTimestamp", now},
          {"count", 1}};
}

/// Where it is to be posted.
inline std::string path_for_event(const Json& event) {
  return k8s::paths::events(event["involvedObject"].value("namespace", "default"));
}

}  // namespace davit
