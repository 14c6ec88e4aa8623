#include "compile_cache/tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <functional>
#include <memory>

#include "base/text.h"

namespace davit {
namespace {

/// Stops when `visit` returns false, and then returns false itself.
bool for_each_name(const Fd& folder, const std::function<bool(const char*)>& visit) {
  const int own = ::openat(folder.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(own < 0 ? nullptr : ::fdopendir(own), ::closedir);
  while (const auto* entry = listing ? ::readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != ".." && !visit(entry->d_name)) return false;
  }
  return true;
}

Fd subfolder(const Fd& folder, const char* name) { return folder.open_at(name, O_PATH | O_DIRECTORY | O_NOFOLLOW); }

struct Measure {
  uint64_t bytes = 0;
  size_t entries = 0;

  bool add(const Fd& folder, int depth) {
    return depth < 64 && for_each_name(folder, [&](const char* name) {
             struct stat status {};
             if (::fstatat(folder.get(), name, &status, AT_SYMLINK_NOFOLLOW) != 0) return true;
             // An empty file still takes an inode.
             bytes += std::max<uint64_t>(status.st_blocks * 512, 4096);
             return ++entries <= 1'000'000 && (!S_ISDIR(status.st_mode) || add(subfolder(folder, name), depth + 1));
           });
  }
};

}  // namespace

std::optional<uint64_t> measure_tree(const Fd& folder) {
  Measure measure;
  return measure.add(folder, 0) ? std::optional(measure.bytes) : std::nullopt;
}

bool is_empty_folder(const Fd& folder) {
  return for_each_name(folder, [](const char*) { return false; });
}

// Each folder's subfolders are moved to the top before it goes, so that no depth needs recursion.
bool empty_tree(const Fd& folder) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(10);
  const auto has_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  auto number = deadline.time_since_epoch().count();
  for (bool has_gained = true; has_gained && has_time();) {
    has_gained = false;
    for_each_name(folder, [&](const char* name) {
      const Fd inner = subfolder(folder, name);
      for_each_name(inner, [&](const char* child) {
        has_gained |= ::unlinkat(inner.get(), child, 0) == 0 ||
                      ::renameat(inner.get(), child, folder.get(), concat(".gone-", ++number).c_str()) == 0;
        return has_time();
      });
      has_gained |= ::unlinkat(folder.get(), name, inner ? AT_REMOVEDIR : 0) == 0;
      return has_time();
    });
  }
  return is_empty_folder(folder);
}

}  // namespace davit
