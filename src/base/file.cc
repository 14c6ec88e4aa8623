#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <thread>

#include "base/error.h"

namespace davit {

std::optional<std::string> read_file(const Path& path, size_t limit) {
  const Fd file = Fd::open(path, O_RDONLY);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  try {
    if (!file) throw os_error("read", path);
    return file.read_all(limit, path);
  } catch (const Error& error) {
    throw BadInput(error.what(), error.remedy(), error.errno_value());
  }
}

std::string read_value(const Path& path) {
  try {
    return std::string(trim(read_file(path).value_or("")));
  } catch (const Error&) {
    return {};
  }
}

void write_file(const Path& path, std::string_view content, Durability durability) {
  write_file(
      path, [&](const Fd& file) { file.write_all(content, path); }, durability);
}

void write_file(const Path& path, const std::function<void(const Fd&)>& write, Durability durability) {
  const auto old = status_of(path);
  if (old && !S_ISREG(old->st_mode)) {  // /dev/stdout or a pipe: renaming over it would destroy it
    const Fd stream = Fd::open(path, O_WRONLY);
    if (!stream) throw os_error("write", path);
    return write(stream);
  }
  const Path target = old ? real_path(path).value_or(path) : path;
  const Path folder = parent_of(target);
  make_folders(folder);

  // The file has no name until it is whole, so that a kill leaves nothing half written.
  const Path temporary = under(folder, concat(".", name_of(target), ".", ::getpid(), ".new"));
  ::unlink(temporary.c_str());
  Fd file = Fd::open(folder, O_TMPFILE | O_WRONLY, 0600);
  const bool unnamed = file && exists(file.proc_path());
  if (!unnamed) file = Fd::open(temporary, O_CREAT | O_EXCL | O_WRONLY, 0600);
  try {
    if (!file) throw os_error("write", path);
    write(file);
    if (old && ::fchown(file.get(), old->st_uid, old->st_gid) != 0 && errno != EPERM && errno != EINVAL) {
      throw os_error("keep the owner of", path);
    }
    if (::fchmod(file.get(), old ? old->st_mode & 07777 : 0644) != 0 ||
        (durability == Durability::kSynced && ::fsync(file.get()) != 0) ||
        (unnamed &&
         ::linkat(AT_FDCWD, file.proc_path().c_str(), AT_FDCWD, temporary.c_str(), AT_SYMLINK_FOLLOW) != 0) ||
        ::rename(temporary.c_str(), target.c_str()) != 0) {
      throw os_error("write", path);
    }
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
  if (durability == Durability::kSynced) ::fsync(Fd::open(folder, O_RDONLY | O_DIRECTORY).get());
}

std::optional<struct stat> status_of(const Path& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

bool exists(const Path& path) { return status_of(path).has_value(); }

bool is_folder(const Path& path) {
  const auto status = status_of(path);
  return status && S_ISDIR(status->st_mode);
}

Strings list_folder(const Path& path) {
  Strings names;
  if (const Fd folder = Fd::open(path, O_PATH | O_DIRECTORY)) {
    for (auto& entry : folder.entries(path)) names.push_back(std::move(entry.name));
  }
  return names;
}

std::optional<Path> read_link(const Path& path) { return Fd(AT_FDCWD).read_link_at(path); }

std::optional<Path> real_path(const Path& path) {
  char resolved[PATH_MAX];
  if (!::realpath(path.c_str(), resolved)) return std::nullopt;
  return resolved;
}

Path absolute(const Path& path) {
  return normalized(path.starts_with('/') ? path : under(real_path(".").value_or("/"), path));
}

void make_folders(const Path& path) {
  if (is_folder(path)) return;
  if (const Path parent = parent_of(path); parent != path) make_folders(parent);
  if (::mkdir(path.c_str(), 0755) == 0) {
    ::chmod(path.c_str(), 0755);
  } else if (errno != EEXIST) {
    throw os_error("make the folder", path);
  }
}

void remove_all(const Path& path) {
  if (::unlink(path.c_str()) == 0 || errno == ENOENT) return;
  if (errno != EISDIR) throw os_error("remove", path);
  for (const auto& name : list_folder(path)) remove_all(under(path, name));
  if (::rmdir(path.c_str()) != 0) throw os_error("remove", path);
}

Fd lock_file(const Path& path, std::chrono::milliseconds timeout) {
  // Only its owner may open the file, so that no other user can hold root up.
  Fd file = Fd::open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (file && ::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || std::chrono::steady_clock::now() >= deadline) return Fd();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return file;
}

}  // namespace davit
