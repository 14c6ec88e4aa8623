#pragma once

// Where the API server keeps each resource. An empty namespace means all namespaces.

#include "base/text.h"

namespace davit::k8s {

/// Whether `text` can name an object, and so stand in a path.
inline bool is_name(const std::string& text) {
  return !text.empty() && text[0] != '.' && text.size() <= 253 &&
         text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string::npos;
}

namespace paths {

constexpr const char* kCore = "/api/v1";
constexpr const char* kDra = "/apis/resource.k8s.io/v1";

inline std::string collection(const char* group, const std::string& name_space, const char* resource) {
  return concat(group, name_space.empty() ? "" : "/namespaces/", name_space, "/", resource);
}

inline std::string nodes() { return collection(kCore, {}, "nodes"); }
inline std::string pods(const std::string& name_space = {}) { return collection(kCore, name_space, "pods"); }
inline std::string config_maps(const std::string& name_space) { return collection(kCore, name_space, "configmaps"); }
inline std::string events(const std::string& name_space) { return collection(kCore, name_space, "events"); }
inline std::string daemon_sets(const std::string& name_space) {
  return collection("/apis/apps/v1", name_space, "daemonsets");
}
inline std::string leases(const std::string& name_space) {
  return collection("/apis/coordination.k8s.io/v1", name_space, "leases");
}
inline std::string resource_claims(const std::string& name_space = {}) {
  return collection(kDra, name_space, "resourceclaims");
}
inline std::string resource_slices() { return collection(kDra, {}, "resourceslices"); }
inline std::string device_classes() { return collection(kDra, {}, "deviceclasses"); }

inline std::string object(const std::string& collection, const std::string& name) {
  return concat(collection, "/", name);
}
inline std::string node(const std::string& name) { return object(nodes(), name); }
inline std::string pod(const std::string& name_space, const std::string& name) {
  return object(pods(name_space), name);
}

/// `path` with one more query parameter.
inline std::string with(std::string path, const char* parameter, const std::string& value) {
  path += concat(has_substring(path, "?") ? "&" : "?", parameter, "=");
  for (const char c : value) path += c == '=' ? "%3D" : concat(c);
  return path;
}

/// The objects of a collection that match a field selector, such as spec.nodeName=a.
inline std::string where(const std::string& collection, const std::string& fields) {
  return with(collection, "fieldSelector", fields);
}

/// The pods that have not ended, and so hold their resources. `fields` narrows them further.
inline std::string live_pods(const std::string& fields = {}) {
  return where(pods(), concat("status.phase!=Succeeded,status.phase!=Failed", fields.empty() ? "" : ",", fields));
}

}  // namespace paths

}  // namespace davit::k8s
