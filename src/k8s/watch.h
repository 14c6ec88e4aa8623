#pragma once

#include "k8s/api_client.h"
#include "k8s/pages.h"

namespace davit {

struct Watch {
  std::string collection;  ///< such as /api/v1/nodes
  std::string name;
  std::function<void(const Json&)> on_object;  ///< null when there is none
  /// Gets what went wrong, and nothing once the server answers again.
  std::function<void(const std::string&)> on_problem;
  /// Sleeps, and returns whether to go on.
  std::function<bool(std::chrono::milliseconds)> pause;
};

/// Follows one object: lists it once, then watches from the last version seen, and lists again only if the server has
/// forgotten that version or has long been silent.
void run_watch(ApiClient& api, const Watch& watch);

struct CollectionWatch {
  std::string query;                ///< such as /api/v1/pods?fieldSelector=spec.nodeName%3Da
  std::function<void()> on_relist;  ///< forget all that was heard; each object comes again
  std::function<void(const Json& object, bool is_deleted)> on_change;
  std::function<void()> on_listed;  ///< every object has now come
  std::function<void(const std::string&)> on_problem;
  std::function<bool(std::chrono::milliseconds)> pause;
  int page_size = 0;  ///< 0 lets the server's cache give all at once
  /// A server usually sends a bookmark each minute. One that has hung sends nothing, and so does one that was restored
  /// from a backup and has yet to reach the version asked for.
  std::chrono::seconds longest_silence = std::chrono::minutes(5);
};

/// The same for many objects.
void run_watch(ApiClient& api, const CollectionWatch& watch);

}  // namespace davit
