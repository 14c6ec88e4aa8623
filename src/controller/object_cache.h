#pragma once

#include <mutex>
#include <thread>

#include "controller/journal.h"
#include "controller/options.h"
#include "k8s/watch.h"

namespace davit {

/// What `read` keeps of each object of a collection, kept current by one watch.
template <typename T>
class ObjectCache {
 public:
  using Entry = std::shared_ptr<const T>;

  /// `read` returns null for an object of no interest.
  ObjectCache(const ControllerOptions& options, const std::string& query, std::function<Entry(const Json&)> read)
      : api_(options.credentials, stop_) {
    thread_ = std::jthread([this, options, query, read = std::move(read)] {
      LoggedProblem problem("the watch of " + cut(query, "?").first);
      std::optional<Entries> listing;
      const auto hear = [&](const Json& object, bool is_deleted) {
        const auto uid = string_at(object, {"metadata", "uid"});
        const auto entry = is_deleted ? nullptr : read(object);
        const std::lock_guard lock(mutex_);
        auto& entries = listing ? *listing : entries_;
        entry ? void(entries[uid] = entry) : void(entries.erase(uid));
      };
      const auto finish_list = [&] {
        const std::lock_guard lock(mutex_);
        entries_ = std::exchange(listing, {}).value_or(Entries());
        is_listed_ = true;
      };
      run_watch(api_, CollectionWatch{
                          .query = query,
                          .on_relist = [&] { listing.emplace(); },
                          .on_change = hear,
                          .on_listed = finish_list,
                          .on_problem = [&](const std::string& text) { problem.note(stop_.is_set() ? "" : text); },
                          .pause = [&](auto wait) { return options.back_off(stop_, wait); },
                          .page_size = 50});
    });
  }
  ~ObjectCache() { stop_.notify(); }

  /// Nothing until the first list is whole.
  std::optional<std::vector<Entry>> entries() const {
    const std::lock_guard lock(mutex_);
    if (!is_listed_) return std::nullopt;
    std::vector<Entry> all;
    all.reserve(entries_.size());
    for (const auto& item : entries_) all.push_back(item.second);
    return all;
  }

 private:
  using Entries = std::map<std::string, Entry>;
  EventFd stop_;
  ApiClient api_;
  mutable std::mutex mutex_;
  Entries entries_;
  bool is_listed_ = false;
  std::jthread thread_;
};

}  // namespace davit
