#pragma once

#include <functional>

#include "host/settings.h"

namespace davit {

/// A value that is costly to work out, kept in a file for as long as its key and the paths that it watches stay the
/// same. A file that is stale, damaged or of another format is worked out again.
class Cache {
 public:
  struct Entry {
    Json value;
    Strings watched = {};
    /// Set for an answer that may soon be wrong, such as one from a driver in trouble.
    bool provisional = false;
    /// When the watched paths were read, if that was before this was asked for.
    std::optional<timespec> read_at = {};
  };

  /// A caller whose view of the machine is partial must not write the shared cache, so it gets one of its own.
  Cache(const Settings& settings, const std::string& name, const std::string& key, bool partial_view);

  /// Of callers that miss together, one computes and the others wait for it. An entry older than `max_age` is a miss;
  /// with an age of zero, each computes at once.
  Json get(const std::function<Entry()>& compute, std::chrono::seconds max_age, std::chrono::seconds timeout) const;

  static constexpr std::chrono::seconds kProvisionalLife{300};

 private:
  std::optional<Json> read(const Path& path, std::chrono::seconds max_age) const;

  Path shared_;
  Path own_;  ///< the one that this caller writes; empty if it can write none
  std::string key_;
};

}  // namespace davit
