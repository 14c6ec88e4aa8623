#include "k8s/fake_object_store.h"

#include "base/clock.h"
#include "k8s/api_client.h"

namespace davit::k8s {
namespace {

/// Json compares members in order, and a real server keeps no client's order.
Json with_sorted_keys(const Json& value) {
  if (!value.is_structured()) return value;
  Json sorted(value.type());
  if (value.is_array()) {
    for (const auto& item : value) sorted.push_back(with_sorted_keys(item));
    return sorted;
  }
  Strings keys;
  for (const auto& item : value.items()) keys.push_back(item.key());
  std::ranges::sort(keys);
  for (const auto& key : keys) sorted[key] = with_sorted_keys(value[key]);
  return sorted;
}

/// Of the lists that a strategic patch merges by key, only `conditions` is known here.
void apply_patch(Json& target, const Json& patch, bool is_strategic) {
  if (!patch.is_object()) {
    target = patch;
    return;
  }
  if (!target.is_object()) target = Json::object();
  for (const auto& item : patch.items()) {
    if (item.value().is_null()) {
      target.erase(item.key());
    } else if (is_strategic && item.key() == "conditions") {
      auto& list = target["conditions"];
      if (!list.is_array()) list = Json::array();
      for (const auto& condition : item.value()) {
        size_t i = 0;
        while (i < list.size() && at(list[i], {"type"}) != at(condition, {"type"})) ++i;
        apply_patch(list[i], condition, true);
        if (at(condition, {"$patch"}) == "delete") list.erase(i);
      }
    } else {
      apply_patch(target[item.key()], item.value(), is_strategic);
    }
  }
}

void copy_member(const Json& from, Json& to, const char* key) {
  if (from.contains(key)) {
    to[key] = from[key];
  } else {
    to.erase(key);
  }
}

/// Terms are `key=value`, `key==value`, `key!=value` and, for labels, `key`.
bool matches_selector(const std::string& selector, const std::function<Json(const std::string&)>& look_up) {
  return std::ranges::all_of(split(selector, ","), [&](const std::string& term) {
    if (!has_substring(term, "=")) return !look_up(term).is_null();
    const bool is_negated = has_substring(term, "!=");
    const auto [key, value] = cut(term, is_negated ? "!=" : has_substring(term, "==") ? "==" : "=");
    return (string_at(look_up(key), {}) == value) != is_negated;
  });
}

void check_preconditions(const Json& preconditions, const Json& object) {
  for (const auto* key : {"uid", "resourceVersion"}) {
    const auto wanted = string_at(preconditions, {key});
    if (!wanted.empty() && wanted != string_at(object, {"metadata", key})) {
      throw ApiError(409, concat("the object's ", key, " is no longer ", wanted));
    }
  }
}

}  // namespace

std::string FakeRequest::parameter(std::string_view name) const {
  for (const auto& pair : split(cut(path, "?").second, "&")) {
    auto [key, value] = cut(pair, "=");
    if (key != name) continue;
    for (size_t i = value.find('%'); i != std::string::npos; i = value.find('%', i + 1)) {
      value.replace(i, 3, 1, static_cast<char>(parse_number(value.substr(i + 1, 2), 16).value_or('?')));
    }
    return value;
  }
  return {};
}

FakeObjectStore::Address FakeObjectStore::Address::parse(const std::string& path) {
  auto parts = split(cut(path, "?").first, "/");
  const size_t first = path.starts_with("/api/") ? 2 : 3;
  if (!path.starts_with("/api") || parts.size() <= first) throw ApiError(404, "no such path: " + path);
  const auto group = join({parts.begin(), parts.begin() + first}, "/");
  const bool has_namespace = parts[first] == "namespaces" && parts.size() > first + 2;
  const size_t kind = has_namespace ? first + 2 : first;
  parts.resize(kind + 3);
  return {concat("/", group, "/", parts[kind]), has_namespace ? parts[first + 1] : "", parts[kind + 1],
          parts[kind + 2]};
}

bool FakeObjectStore::selects(const FakeRequest& request, const Address& address, const Json& object) {
  const auto scope = Address::parse(request.path);
  const auto field = [&](const std::string& name) {
    const auto* value = &object;
    for (const auto& key : split(name, ".")) value = &at(*value, {key});
    return *value;
  };
  const auto label = [&](const std::string& name) { return at(object, {"metadata", "labels", name}); };
  return !object.is_null() && address.resource == scope.resource &&
         (scope.name_space.empty() || scope.name_space == address.name_space) &&
         matches_selector(request.parameter("fieldSelector"), field) &&
         matches_selector(request.parameter("labelSelector"), label);
}

Json FakeObjectStore::handle(const FakeRequest& request) {
  auto address = Address::parse(request.path);
  const auto subresource = std::exchange(address.subresource, {});
  const auto& method = request.method;
  if (address.name.empty() && method == "GET") return list(request);
  if (address.name.empty() && method == "POST") return create(request, address);
  if (!objects_.contains(address))
    throw ApiError(404, concat(address.resource, " ", quote(address.name), " not found"));
  if (subresource.empty() || subresource == "status") {
    if (method == "GET") return objects_[address];
    if (method == "PUT" || method == "PATCH" || method == kStrategicPatch) {
      return update(request, address, !subresource.empty());
    }
  }
  if (method == "DELETE" && subresource.empty()) return remove(request, address, at(request.body, {"preconditions"}));
  if (method == "POST" && subresource == "eviction") {
    return remove(request, address, at(request.body, {"deleteOptions", "preconditions"}));
  }
  throw ApiError(405, concat(method, " is not allowed on ", request.path));
}

Json FakeObjectStore::list(const FakeRequest& request) {
  Json page = {{"metadata", {{"resourceVersion", concat(version_)}}}, {"items", Json::array()}};
  if (const auto token = request.parameter("continue"); !token.empty()) {
    if (!unfinished_lists_.contains(token)) throw ApiError(410, "the continue token has expired");
    page = unfinished_lists_[token];
  } else {
    for (const auto& [address, object] : objects_) {
      if (selects(request, address, object)) page["items"].push_back(object);
    }
  }
  const auto limit = parse_number(request.parameter("limit")).value_or(0);
  if (limit > 0 && std::cmp_less(limit, page["items"].size())) {
    const auto token = concat("page", ++serial_);
    auto& rest = (unfinished_lists_[token] = page)["items"];
    rest.erase(rest.begin(), rest.begin() + limit);
    page["items"].erase(page["items"].begin() + limit, page["items"].end());
    page["metadata"]["continue"] = token;
  }
  return page;
}

Json FakeObjectStore::create(const FakeRequest& request, Address address) {
  auto object = request.body;
  address.name = string_at(object, {"metadata", "name"});
  const auto prefix = string_at(object, {"metadata", "generateName"});
  if (address.name.empty() && prefix.empty()) throw ApiError(422, "metadata.name is required");
  // Generated names sort in the order of their creation.
  if (address.name.empty()) address.name = prefix + hex(++serial_, 6);
  if (objects_.contains(address)) throw ApiError(409, quote(address.name) + " already exists");
  auto& metadata = object["metadata"];
  metadata["name"] = address.name;
  metadata["generation"] = 1;
  if (!address.name_space.empty()) metadata["namespace"] = address.name_space;
  // Unlike a real server this keeps a given uid and status, so that a test makes a running pod in one call.
  metadata.emplace("uid", "00000000-0000-4000-8000-" + hex(++serial_, 12));
  metadata.emplace("creationTimestamp", utc_text(std::time(nullptr)));
  return commit(request, address, with_sorted_keys(object));
}

Json FakeObjectStore::update(const FakeRequest& request, const Address& address, bool is_status) {
  const auto& old = objects_[address];
  if (!request.body.is_object()) throw ApiError(400, "the body is no object");
  check_preconditions(at(request.body, {"metadata"}), old);
  auto object = request.method == "PUT" ? Json() : old;
  apply_patch(object, request.body, request.method == kStrategicPatch);
  copy_member(old, object, is_status ? "spec" : "status");
  auto& metadata = object["metadata"] = object.value("metadata", Json::object());
  for (const auto* key :
       {"name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"}) {
    copy_member(old["metadata"], metadata, key);
  }
  if (metadata.contains("deletionTimestamp") && at(metadata, {"finalizers"}).empty()) {
    return commit(request, address, {});
  }
  object = with_sorted_keys(object);
  if (object == old) return old;
  if (at(object, {"spec"}) != at(old, {"spec"})) {
    object["metadata"]["generation"] = number_at(old, {"metadata", "generation"}).value_or(0) + 1;
  }
  return commit(request, address, object);
}

Json FakeObjectStore::remove(const FakeRequest& request, const Address& address, const Json& preconditions) {
  auto object = objects_[address];
  check_preconditions(preconditions, object);
  if (at(object, {"metadata", "finalizers"}).empty()) return commit(request, address, {});
  const bool is_first = object["metadata"].emplace("deletionTimestamp", utc_text(std::time(nullptr))).second;
  return is_first ? commit(request, address, object) : object;
}

Json FakeObjectStore::commit(const FakeRequest& request, const Address& address, Json object) {
  const auto before = objects_.contains(address) ? objects_[address] : Json();
  if (!request.parameter("dryRun").empty()) return object.is_null() ? before : object;
  ++version_;
  if (object.is_null()) {
    objects_.erase(address);
  } else {
    object["metadata"]["resourceVersion"] = concat(version_);
    objects_[address] = object = with_sorted_keys(object);
  }
  history_.push_back({version_, address, before, object});
  return object.is_null() ? before : object;
}

std::vector<Json> FakeObjectStore::events(const FakeRequest& watch, uint64_t& version) const {
  std::vector<Json> events;
  const auto add = [&](const char* type, const Json& object) {
    events.push_back({{"type", type}, {"object", object}});
  };
  if (version == 0) {
    for (const auto& [address, object] : objects_) {
      if (selects(watch, address, object)) add("ADDED", object);
    }
    version = version_;
  }
  if (version < oldest_version_) throw ApiError(410, "too old resource version");
  for (auto change = std::ranges::upper_bound(history_, version, {}, &Change::version); change != history_.end();
       ++change) {
    const bool was_selected = selects(watch, change->address, change->before);
    if (selects(watch, change->address, change->after)) {
      add(was_selected ? "MODIFIED" : "ADDED", change->after);
    } else if (was_selected) {
      add("DELETED", change->before);
      events.back()["object"]["metadata"]["resourceVersion"] = concat(change->version);
    }
  }
  version = version_;
  return events;
}

void FakeObjectStore::compact() {
  oldest_version_ = version_;
  history_.clear();
  unfinished_lists_.clear();
}

}  // namespace davit::k8s
