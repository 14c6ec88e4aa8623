#pragma once

#include <set>

#include "formats/linker_cache.h"
#include "inject/rootfs.h"

namespace davit {

/// An image's dynamic loader: where it looks, and the files that tell it. Does `ldconfig`'s job without running it.
class Loader {
 public:
  explicit Loader(Rootfs& rootfs);

  /// The folder in which the image's loader and linker look for libraries unasked.
  Path standard_folder(Abi abi) const;

  /// Every folder of the image in which its loader may look, each once under any of its names.
  struct Folder {
    Path path;
    std::vector<Fd::Entry> entries;
    bool is_standard;
  };
  std::vector<Folder> list_folders();

  /// The libraries in a folder, under their sonames and their plain `.so` links.
  std::vector<LinkerCache::Entry> scan(const Path& folder);

  /// The same for the libraries that are mounted into a folder, whatever else the image has there.
  std::vector<LinkerCache::Entry> scan_mounted(const Path& folder);

  bool is_standard(const Path& folder) const;
  bool has_standard_libc() const;

  struct Update {
    /// These win over all that the image has.
    std::vector<LinkerCache::Entry> first;
    /// Whether an entry of the image's cache must go.
    std::function<bool(const LinkerCache::Entry&)> is_stale;
  };
  /// Rewrites the cache. Libraries in `folders` that it lacks are added, as `ldconfig` would.
  void update_cache(const Update& update, const std::vector<Folder>& folders);

  /// Records in `conf_name` that `folders` come first, for a later `ldconfig` and for musl, in place of the folders
  /// that it named before.
  void prefer_folders(const std::string& conf_name, const Strings& folders);
  Strings preferred_folders(const std::string& conf_name) const;

 private:
  std::vector<LinkerCache::Entry> scan(const Folder& folder, const std::function<bool(std::string_view)>& is_known);
  void update_musl_path(const Strings& old_folders, const Strings& folders);
  void spend(size_t files);

  Rootfs& rootfs_;
  const Root& root_;
  bool is_musl_;
  size_t files_seen_ = 0;
};

}  // namespace davit
