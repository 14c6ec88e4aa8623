#pragma once

#include "base/fd.h"

namespace davit {

/// A file with no name in `folder`, so that nothing of it outlasts a kill.
Fd scratch_file(const Path& folder);

/// For a program that can only write a folder.
class ScratchFolder {
 public:
  explicit ScratchFolder(const Path& parent);
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const Path& path() const { return path_; }

 private:
  Path path_;
};

/// For messages about writing such a file.
std::string scratch_name(const Path& folder);

}  // namespace davit
