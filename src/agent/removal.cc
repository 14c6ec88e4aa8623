#include "agent/removal.h"

#include "k8s/paths.h"

namespace davit {
namespace {

std::string path_of(const std::string& name_space, const std::string& daemon_set) {
  return k8s::paths::object(k8s::paths::daemon_sets(name_space), daemon_set);
}

}  // namespace

bool is_being_removed(ApiClient& api, const std::string& name_space, const std::string& daemon_set) {
  try {
    const auto object = api.call("GET", path_of(name_space, daemon_set), {}, std::chrono::seconds(3));
    return !at(object, {"metadata", "deletionTimestamp"}).is_null();
  } catch (const ApiError& error) {
    return error.status == 404 || error.status == 403;
  } catch (const Error&) {
    return false;
  }
}

bool remove_daemon_set(ApiClient& api, const EventFd& stop, const std::string& name_space,
                       const std::string& daemon_set) {
  const auto path = path_of(name_space, daemon_set);
  try {
    api.call("DELETE", path, {{"propagationPolicy", "Foreground"}});
    for (int i = 0; i < 120 && !stop.wait(std::chrono::milliseconds(500)); ++i) api.call("GET", path);
    return false;
  } catch (const ApiError& error) {
    if (error.status != 404) throw;
    return true;
  }
}

}  // namespace davit
