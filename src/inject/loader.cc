#include "inject/loader.h"

#include <dirent.h>

#include <unordered_set>

#include "base/error.h"
#include "formats/ld_so_conf.h"
#include "host/capabilities.h"

namespace davit {
namespace {

constexpr const char* kCache = "/etc/ld.so.cache";
constexpr const char* kConfFolder = "/etc/ld.so.conf.d";
constexpr size_t kMaxConfBytes = 65536;
constexpr size_t kMaxFilesSeen = 1'000'000;
constexpr size_t kCostOfReading = 25;  // in entries listed, so that at most 40,000 libraries are opened

std::string musl_name() { return kNativeAbi == Abi::kX86_64 ? "ld-musl-x86_64" : "ld-musl-aarch64"; }

Strings standard_folders() {
  Strings folders;
  for (const auto& name : {"lib/" + triplet(kNativeAbi), Path("lib64"), Path("lib")}) {
    folders.insert(folders.end(), {"/usr/" + name, "/" + name});
  }
  return folders;
}

}  // namespace

Loader::Loader(Rootfs& rootfs)
    : rootfs_(rootfs), root_(rootfs.root()), is_musl_(root_.find(concat("/lib/", musl_name(), ".so.1"))) {}

void Loader::spend(size_t files) {
  files_seen_ += files;
  if (files_seen_ <= kMaxFilesSeen) return;
  throw BadInput(
      "the image's library folders pass the limit of 1,000,000 files or 40,000 libraries missing from its cache",
      "run ldconfig when building the image, and shorten its ld.so.conf and LD_LIBRARY_PATH");
}

Path Loader::standard_folder(Abi abi) const {
  const auto has = [&](const Path& path) { return static_cast<bool>(root_.find(path)); };
  // Where libc is decides, as a mount point may have left a folder of another distribution's kind.
  const auto has_multiarch = [&](const char* name) {
    return has(concat("/usr/lib/", triplet(kNativeAbi), name)) || has(concat("/lib/", triplet(kNativeAbi), name));
  };
  if (has_multiarch("/libc.so.6") || (!is_musl_ && has_multiarch("") && !has("/lib64/libc.so.6"))) {
    return "/usr/lib/" + triplet(abi);
  }
  const bool plain_lib = is_musl_ || (!has("/usr/lib64") && !has("/lib64") && has("/usr/lib"));
  if (!is_32_bit(abi)) return plain_lib ? "/usr/lib" : "/usr/lib64";
  return plain_lib || root_.resolve("/usr/lib64") == "/usr/lib" ? "/usr/lib32" : "/usr/lib";
}

std::vector<Loader::Folder> Loader::list_folders() {
  const auto standard = standard_folders();
  auto paths = read_ld_so_conf(root_);
  paths.insert(paths.end(), standard.begin(), standard.end());
  const auto identity_of = [](const Fd& folder) {
    const auto status = folder.status();
    return std::pair(status.st_dev, status.st_ino);
  };
  std::set<std::pair<dev_t, ino_t>> standard_ones;
  for (const auto& path : standard) {
    if (const Fd folder = root_.find_folder(path)) standard_ones.insert(identity_of(folder));
  }
  std::vector<Folder> folders;
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const auto& path : paths) {
    const Fd folder = root_.find_folder(path);
    spend(1);
    if (!folder || !seen.insert(identity_of(folder)).second) continue;
    folders.push_back({path, folder.entries(path), standard_ones.contains(identity_of(folder))});
    spend(folders.back().entries.size());
  }
  return folders;
}

std::vector<LinkerCache::Entry> Loader::scan(const Folder& folder,
                                             const std::function<bool(std::string_view)>& is_known) {
  std::map<std::pair<std::string, int32_t>, std::string> files;
  for (const auto& [name, type] : folder.entries) {
    const bool plausible = (name.starts_with("lib") || name.starts_with("ld")) && !library_stem(name).empty();
    if (!plausible || (type != DT_REG && type != DT_LNK) || is_known(name)) continue;
    spend(kCostOfReading);
    const Fd file = root_.open_regular(under(folder.path, name));
    const auto library = file ? read_shared_library(reader_of(file)) : std::nullopt;
    if (!library) continue;
    const auto flags = LinkerCache::flags_for(library->abi);
    const auto& soname = library->soname.empty() ? name : library->soname;
    // The soname's own link wins, and failing that the last name, which is the newest.
    if (auto& chosen = files[{soname, flags}]; chosen != soname) chosen = name;
    if (type == DT_LNK && name.ends_with(".so") && soname.starts_with(name)) files[{name, flags}] = name;
  }
  std::vector<LinkerCache::Entry> entries;
  entries.reserve(files.size());
  for (const auto& [key, name] : files) entries.push_back({key.first, under(folder.path, name), key.second});
  return entries;
}

std::vector<LinkerCache::Entry> Loader::scan(const Path& folder) {
  return scan({folder, root_.list(folder), false}, [](std::string_view) { return false; });
}

std::vector<LinkerCache::Entry> Loader::scan_mounted(const Path& folder) {
  return scan({folder, root_.list(folder), false}, [&](std::string_view name) {
    const Fd file = root_.find(under(folder, name));
    return !file || rootfs_.is_own(file);
  });
}

bool Loader::is_standard(const Path& folder) const {
  const auto standard = standard_folder(kNativeAbi);
  return root_.resolve(folder).value_or(folder) == root_.resolve(standard).value_or(standard);
}

bool Loader::has_standard_libc() const {
  const auto has_libc = [&](const Path& folder) { return static_cast<bool>(root_.find(folder + "/libc.so.6")); };
  return is_musl_ || std::ranges::any_of(standard_folders(), has_libc);
}

void Loader::update_cache(const Update& update, const std::vector<Folder>& folders) {
  const auto bytes = root_.read(kCache, LinkerCache::kMaxBytes);
  auto old = bytes ? LinkerCache::parse(*bytes) : std::nullopt;
  if (bytes && !bytes->empty() && !old)
    rootfs_.log().warn("the image's /etc/ld.so.cache is damaged, so it is built anew");
  LinkerCache cache{update.first, old ? old->hwcaps : Strings()};
  if (old) std::erase_if(old->entries, update.is_stale);

  // Images often name a folder in ld.so.conf and leave it to NVIDIA's hook to run ldconfig. The loader searches the
  // standard folders without a cache, so those are read only if there is none.
  std::unordered_set<std::string_view> known;
  const auto is_known = [&](std::string_view name) {
    if (known.empty() && old) {
      known.reserve(old->entries.size());
      for (const auto& entry : old->entries) known.insert(entry.name);
    }
    for (; !name.ends_with(".so"); name = name.substr(0, name.rfind('.'))) {
      if (known.contains(name)) return true;
      if (name.substr(0, name.rfind('.')).ends_with(".so")) return false;
    }
    return known.contains(name);
  };
  for (const auto& folder : folders) {
    if (old && folder.is_standard) continue;
    for (auto& entry : scan(folder, is_known)) {
      if (!update.is_stale(entry) && !known.contains(entry.name)) cache.entries.push_back(std::move(entry));
    }
  }
  if (old) {
    old->entries.insert(old->entries.begin(), cache.entries.begin(), cache.entries.end());
    cache.entries = std::move(old->entries);
  }
  if (const auto updated = cache.serialize(); updated != bytes) rootfs_.write(kCache, updated);
}

Strings Loader::preferred_folders(const std::string& conf_name) const {
  return split(root_.read(under(kConfFolder, conf_name), kMaxConfBytes).value_or(""), "\n");
}

void Loader::prefer_folders(const std::string& conf_name, const Strings& folders) {
  const auto old_folders = preferred_folders(conf_name);
  if (is_musl_) update_musl_path(old_folders, folders);
  if (folders == old_folders) return;
  if (folders.empty()) return rootfs_.remove(under(kConfFolder, conf_name), S_IFREG);
  rootfs_.write(under(kConfFolder, conf_name), join(folders, "\n") + "\n");
  if (!root_.find("/etc/ld.so.conf")) rootfs_.write("/etc/ld.so.conf", concat("include ", kConfFolder, "/*.conf\n"));
}

void Loader::update_musl_path(const Strings& old_folders, const Strings& folders) {
  const auto file = concat("/etc/", musl_name(), ".path");
  const auto before = split(root_.read(file, kMaxConfBytes).value_or("/lib:/usr/local/lib:/usr/lib"), ":\n");
  auto after = folders;
  for (const auto& folder : before) {
    if (!contains(old_folders, folder)) add_once(after, folder);
  }
  add_once(after, standard_folder(kNativeAbi));
  if (after != before) rootfs_.write(file, join(after, "\n") + "\n");
}

}  // namespace davit
