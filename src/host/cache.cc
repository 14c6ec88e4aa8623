#include "host/cache.h"

#include <unistd.h>

#include "base/file.h"
#include "base/state_file.h"
#include "base/version.h"

namespace davit {
namespace {

constexpr int kFormat = 2;

std::string stamp_of(const Path& path) {
  const auto status = status_of(path);
  return status ? concat(status->st_ino, ":", status->st_ctim.tv_sec, ".", status->st_ctim.tv_nsec) : "";
}

/// A time in the future only means that the clock was once wrong.
bool changed_since(const Path& path, const timespec& moment) {
  const auto status = status_of(path);
  return status &&
         std::pair(status->st_ctim.tv_sec, status->st_ctim.tv_nsec) > std::pair(moment.tv_sec, moment.tv_nsec) &&
         status->st_ctim.tv_sec <= ::time(nullptr) + 1;
}

int64_t milliseconds_since_boot() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(steady_clock::now().time_since_epoch()).count();
}

bool is_writable(const Path& folder) {
  if (::access(folder.c_str(), W_OK) == 0) return true;
  return errno == ENOENT && folder != "/" && is_writable(parent_of(folder));
}

}  // namespace

Cache::Cache(const Settings& settings, const std::string& name, const std::string& key, bool partial_view)
    : shared_(concat(settings.state_dir, "/cache/", name, ".json")), key_(concat(davit_version(), " ", key)) {
  if (!partial_view && is_writable(parent_of(shared_))) {
    own_ = shared_;
  } else if (const auto folder = user_state_dir(); !folder.empty()) {
    own_ = under(folder, name + ".json");
  }
}

std::optional<Json> Cache::read(const Path& path, std::chrono::seconds max_age) const {
  Json stored;
  try {
    stored = StateFile<Json>(path, kFormat).read().value_or(Json());
  } catch (const Error&) {  // a cache that cannot be read is a miss
  }
  if (at(stored, {"key"}) != key_) return std::nullopt;
  const auto age = std::chrono::milliseconds(milliseconds_since_boot() - number_at(stored, {"made"}).value_or(0));
  if (at(stored, {"provisional"}) == true) max_age = std::min(max_age, kProvisionalLife);
  if (std::chrono::floor<std::chrono::seconds>(age) >= max_age) return std::nullopt;
  for (const auto& item : at(stored, {"watched"}).items()) {
    if (item.value() != stamp_of(item.key())) return std::nullopt;
  }
  return std::move(stored["value"]);
}

Json Cache::get(const std::function<Entry()>& compute, std::chrono::seconds max_age,
                std::chrono::seconds timeout) const {
  if (auto value = read(shared_, max_age)) return std::move(*value);
  if (own_.empty()) return compute().value;
  // A caller that takes no older answer gains nothing by waiting for another's.
  const bool waits = max_age.count() > 0;
  Fd lock;
  try {
    make_folders(parent_of(own_));
    lock = lock_file(own_ + ".lock", waits ? timeout : std::chrono::seconds(0));
  } catch (const Error&) {
    return compute().value;  // a full disk costs time, never a start
  }
  if (auto value = read(own_, max_age)) return std::move(*value);

  timespec began{};
  ::clock_gettime(CLOCK_REALTIME, &began);
  auto entry = compute();
  // The lock's holder began earlier, so its answer should be written first.
  if (!lock) lock = lock_file(own_ + ".lock", std::chrono::seconds(1));
  auto stamps = Json::object();
  for (const auto& path : entry.watched)
    stamps[path] = changed_since(path, entry.read_at.value_or(began)) ? "changed while it was read" : stamp_of(path);
  try {
    write_file(own_,
               to_text({{"format", kFormat},
                        {"key", key_},
                        {"made", milliseconds_since_boot()},
                        {"provisional", entry.provisional},
                        {"watched", stamps},
                        {"value", entry.value}}),
               Durability::kUnsynced);
  } catch (const Error&) {
    ::unlink(own_.c_str());
  }
  return std::move(entry.value);
}

}  // namespace davit
