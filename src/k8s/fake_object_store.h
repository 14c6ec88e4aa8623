#pragma once

#include <map>

#include "base/json.h"

namespace davit::k8s {

/// A request as the API server sees it.
struct FakeRequest {
  std::string method;  ///< GET, POST, PUT, PATCH, DELETE, or kStrategicPatch
  std::string path;    ///< with its query
  Json body;

  /// The decoded value of a query parameter; empty if absent.
  std::string parameter(std::string_view name) const;
};

/// The objects of a FakeApiServer, with Kubernetes' rules for versions, conflicts, /status, selectors and pages. It
/// takes any resource and validates no schema. Not safe to share between threads.
class FakeObjectStore {
 public:
  /// A refusal is an ApiError.
  Json handle(const FakeRequest& request);

  /// The events of a watch after `version`, which is advanced past them. Version 0 starts with every present object.
  std::vector<Json> events(const FakeRequest& watch, uint64_t& version) const;

  /// Forgets past events and unfinished lists, so that whoever asks for them gets 410.
  void compact();

 private:
  struct Address {
    std::string resource;  ///< with its group, such as /apis/apps/v1/daemonsets
    std::string name_space;
    std::string name;
    std::string subresource;

    static Address parse(const std::string& path);
    auto operator<=>(const Address&) const = default;
  };
  struct Change {
    uint64_t version;
    Address address;
    Json before;
    Json after;
  };

  static bool selects(const FakeRequest& request, const Address& address, const Json& object);
  Json list(const FakeRequest& request);
  Json create(const FakeRequest& request, Address address);
  Json update(const FakeRequest& request, const Address& address, bool is_status);
  Json remove(const FakeRequest& request, const Address& address, const Json& preconditions);
  /// Stores `object`, or deletes for null, unless the request is a dry run. Returns what the client is told.
  Json commit(const FakeRequest& request, const Address& address, Json object);

  std::map<Address, Json> objects_;
  std::vector<Change> history_;
  std::map<std::string, Json> unfinished_lists_;  ///< by continue token
  uint64_t version_ = 1;
  uint64_t oldest_version_ = 0;
  uint64_t serial_ = 0;
};

}  // namespace davit::k8s
