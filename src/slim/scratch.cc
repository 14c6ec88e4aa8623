#include "slim/scratch.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/logger.h"

namespace davit {

std::string scratch_name(const Path& folder) { return "a temporary file in " + folder; }

Fd scratch_file(const Path& folder) {
  auto path = under(folder, ".davit-slim.XXXXXX");
  Fd file(::mkostemp(path.data(), O_CLOEXEC));
  if (!file) throw os_error("make", scratch_name(folder));
  ::unlink(path.c_str());
  return file;
}

ScratchFolder::ScratchFolder(const Path& parent) : path_(under(parent, ".davit-slim.XXXXXX")) {
  if (!::mkdtemp(path_.data())) throw os_error("make a temporary folder in", parent);
}

ScratchFolder::~ScratchFolder() {
  try {
    remove_all(path_);
  } catch (const std::exception& error) {
    log_warning(one_line(error));
  }
}

}  // namespace davit
