#include "k8s/watch.h"

#include "k8s/backoff.h"

namespace davit {

void run_watch(ApiClient& api, const Watch& watch) {
  bool listing = false;
  Json listed;
  run_watch(api, CollectionWatch{.query = concat(watch.collection, "?fieldSelector=metadata.name%3D", watch.name),
                                 .on_relist = [&] { listing = true; },
                                 .on_change =
                                     [&](const Json& object, bool is_deleted) {
                                       if (!listing) return watch.on_object(is_deleted ? Json() : object);
                                       listed = object;
                                     },
                                 .on_listed =
                                     [&] {
                                       listing = false;
                                       watch.on_object(std::exchange(listed, {}));
                                     },
                                 .on_problem = watch.on_problem,
                                 .pause = watch.pause});
}

void run_watch(ApiClient& api, const CollectionWatch& watch) {
  using namespace std::chrono;
  const auto path = watch.query + (has_substring(watch.query, "?") ? "" : "?");

  std::string version;
  // The first list may come from the server's cache. A later one must not go back behind what was already seen.
  std::string freshness = watch.page_size ? "" : "&resourceVersion=0";
  const auto limit = watch.page_size ? concat("&limit=", watch.page_size) : "";
  Backoff backoff;
  for (milliseconds wait{}; watch.pause(wait);) {
    const auto start = steady_clock::now();
    auto heard = start;
    seconds asked_for{};
    try {
      if (version.empty()) {
        bool has_begun = false;
        version =
            read_pages([&](const std::string& page) { return api.call("GET", page); }, concat(path, freshness, limit),
                       [&](const Json& items) {
                         if (!std::exchange(has_begun, true)) watch.on_relist();
                         for (const auto& item : items) watch.on_change(item, false);
                       });
        freshness.clear();
        watch.on_listed();
        watch.on_problem({});
      }
      heard = steady_clock::now();
      const auto life = duration_cast<seconds>(jittered(minutes(30)));
      api.stream(
          concat(path, "&watch=1&allowWatchBookmarks=true&timeoutSeconds=", life.count(), "&resourceVersion=", version),
          watch.longest_silence, [&](const Json& event) {
            heard = steady_clock::now();
            const auto type = string_at(event, {"type"});
            const auto& object = at(event, {"object"});
            if (type == "ERROR") {
              throw ApiError(static_cast<int>(number_at(object, {"code"}).value_or(500)),
                             string_at(object, {"message"}),
                             seconds(number_at(object, {"details", "retryAfterSeconds"}).value_or(0)));
            }
            version = string_at(object, {"metadata", "resourceVersion"});
            if (type != "BOOKMARK") watch.on_change(object, type == "DELETED");
            watch.on_problem({});
          });
    } catch (const std::exception& error) {
      const int status = api_status(error);
      // Bookmarks are not promised, so silence is no trouble unless the next list fails.
      const bool is_routine =
          status == 410 || (!version.empty() && steady_clock::now() - heard >= watch.longest_silence);
      if (is_routine || status == 504) version.clear();  // 504: the version is too new for this server
      if (!is_routine) watch.on_problem(one_line(error));
      asked_for = retry_after(error);
    }
    // A server that ends each watch at once is in trouble too, so only one that lasted earns a prompt return.
    if (steady_clock::now() - start > minutes(1)) backoff.reset();
    wait = backoff.next(asked_for);
  }
}

}  // namespace davit
