#pragma once

#include <deque>

#include "base/fd.h"
#include "engines/diff.h"
#include "engines/undo_record.h"
#include "host/settings.h"

namespace davit {

/// Changes to one engine's files, held in memory until all of them are known to be sound. Paths are the host's own,
/// whatever `host_root` is.
class Draft {
 public:
  /// Unless it is a dry run, other drafts wait for this one to go.
  Draft(const Settings& settings, const std::string& engine, Document::Syntax syntax, bool dry_run);

  std::optional<std::string> text(const Path& path) { return file(path).after; }
  /// Empty for a file that does not exist.
  Json read(const Path& path);
  /// As it would be had davit never changed it.
  Json read_without_changes(const Path& path);

  /// The files that match a shell pattern, those that exist only in this draft included, sorted.
  Strings matching(const Path& pattern);
  Strings recorded_files() const;

  /// Sets a value, and notes how to take it back. A file that does not exist starts as `seed`.
  void set(const Path& path, const Keys& keys, const Json& value, std::string_view seed = {});
  /// Not noted, so for good.
  void erase(const Path& path, const Keys& keys);
  void undo(const Path& path);

  /// Every file that was set, erased from or undone, even where that changed nothing.
  std::vector<FileChange> touched() const;
  void commit();

 private:
  FileChange& file(const Path& path);
  Document parse(const Path& path, std::string_view text) const;
  std::optional<std::string> text_without_changes(const Path& path);
  Path located(const Path& path) const;

  Path host_root_;
  Document::Syntax syntax_;
  Path record_path_;
  Fd lock_;
  UndoRecord record_;
  Strings touched_;
  Strings undone_;
  std::map<Path, FileChange> files_;
  mutable std::deque<std::pair<Path, Document>> parsed_;  ///< the last few, as each change reads a file many times
};

}  // namespace davit
