#pragma once

// The node's compile caches: a folder for each key, with a record and a subfolder for each compiler.

#include "base/path.h"
#include "base/text.h"

namespace davit {

/// A cache is code, so only containers that agree in all of this share one.
struct CacheKey {
  std::string scope;  ///< `namespace NAME`, `docker` or `podman`
  std::string repository;
  unsigned uid = 0;
  std::string driver;
  std::string compute_capability;
  bool operator==(const CacheKey&) const = default;
};

struct CompileCache {
  std::string id;
  CacheKey key = {};      ///< empty if the record is damaged
  int64_t last_used = 0;  ///< Unix time of the latest start
  uint64_t starts = 0;
  bool is_in_use = false;
  std::optional<uint64_t> bytes = {};  ///< nothing if it has too many files to measure
};

class CacheStore {
 public:
  CacheStore(Path folder, uint64_t limit_bytes) : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

  /// Notes that the container whose first process is `pid` uses the key's cache, and returns its folder, which then has
  /// `parts` for that user. Throws if there can be none.
  Path enter(const CacheKey& key, int pid, unsigned gid, const Strings& parts) const;

  /// The most recently used first.
  std::vector<CompileCache> list() const;

  /// One that is in use keeps its folders, as a container has them mounted. Returns whether it is empty.
  bool clear(const std::string& id) const;

  /// Clears caches until all fit the limit and leave 15% of the disk free, and returns those. It measures only if the
  /// disk has filled by enough to matter, or after ten minutes.
  std::vector<CompileCache> trim() const;

 private:
  Path folder_;
  uint64_t limit_bytes_;
};

/// The order in which caches go: any that alone is over `room`, then those not in use, the least recently used first.
void sort_for_eviction(std::vector<CompileCache>& caches, uint64_t room);

}  // namespace davit
