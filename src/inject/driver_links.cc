#include "inject/driver_links.h"

#include <dirent.h>

#include "base/file.h"
#include "inject/driver_home.h"
#include "inject/image_compat.h"
#include "inject/loader.h"

namespace davit {
namespace {

constexpr const char* kConfName = "00-davit.conf";
constexpr std::string_view kLinkListHeader = "davit links 1";

struct PlannedLink {
  Path target;
  Path source = {};
};

class DriverLinker {
 public:
  DriverLinker(Rootfs& rootfs, const RootEdits& edits, const DriverUser& user)
      : rootfs_(rootfs),
        root_(rootfs.root()),
        edits_(edits),
        user_(user),
        host_{edits.driver_version, edits.cuda_version, user.brands},
        loader_(rootfs),
        home_folder_(loader_.standard_folder(kNativeAbi)) {}

  void run() {
    const auto old_folders = loader_.preferred_folders(kConfName);
    choose_preferred_folders();
    loader_.prefer_folders(kConfName, preferred_);
    // Listed before the links are made, so that only the image's own files show.
    const auto indexed = loader_.list_folders();
    plan_links();
    plan_second_places(indexed);
    const auto earlier = replace_link_list();
    for (const auto& [path, link] : links_) {
      if (rootfs_.link(path, link.target, link.source)) linked_.insert(path);
    }
    for (const auto& folder : indexed) hide_stale_libraries(folder.path, folder.entries);
    std::set<Path> visited;
    for (const auto& folder : user_.library_path) {
      const auto is_listed = std::ranges::find(indexed, folder, &Loader::Folder::path) != indexed.end();
      if (!is_listed && visited.size() < 256 && visited.insert(folder).second)
        hide_stale_libraries(folder, root_.list(folder));
    }

    add_library_entries();
    std::set<std::pair<std::string_view, int32_t>> provided;
    for (const auto& entry : first_) provided.emplace(library_stem(entry.name), entry.flags);
    const auto is_stale = [&](const LinkerCache::Entry& entry) {
      return provided.contains({library_stem(entry.name), entry.flags}) || is_within(entry.path, edits_.home) ||
             is_within(entry.path, kUsrHome) || (!earlier.empty() && earlier.contains(name_of(entry.path))) ||
             (!old_folders.empty() && contains(old_folders, parent_of(entry.path)));
    };
    loader_.update_cache({first_, is_stale}, indexed);
  }

 private:
  void choose_preferred_folders() {
    const auto compat = edits_.compat_dir.empty() ? std::nullopt : read_compat_driver(root_, edits_.compat_dir);
    if (compat) {
      const auto why_not = why_not_compat(*compat, host_);
      rootfs_.log().info(
          concat("the image's forward-compatibility driver ", compat->version,
                 why_not.empty() ? " is used, as it is newer than the host's" : " is not used: ", why_not));
      if (why_not.empty()) preferred_.push_back(compat->folder);
    }
    for (const auto& folder : preferred_) add_entries(loader_.scan(folder));
    for (const auto& folder : edits_.library_folders) {
      if (!loader_.is_standard(folder)) add_once(preferred_, folder);
      const auto entries = loader_.scan_mounted(folder);
      add_entries(entries);
      const auto cuda = std::ranges::find(entries, "libcuda.so.1", &LinkerCache::Entry::name);
      if (cuda == entries.end() || loader_.is_standard(folder)) continue;
      for (const auto* name : {"libcuda.so", "libcuda.so.1"}) links_[under(home_folder_, name)] = {cuda->path};
    }
  }

  /// `libcuda.so` must lead to the same driver as `libcuda.so.1`, though not every package has that link.
  void add_entries(const std::vector<LinkerCache::Entry>& entries) {
    for (const auto& entry : entries) {
      if (entry.name != "libcuda.so") first_.push_back(entry);
      if (entry.name == "libcuda.so.1") first_.push_back({"libcuda.so", entry.path, entry.flags});
    }
  }

  Path place_of(const PlacedFile& library, const std::string& name) const {
    if (name.starts_with('/')) return name;
    return under(library.abi == kNativeAbi ? home_folder_ : loader_.standard_folder(library.abi), name);
  }

  void plan_links() {
    for (const auto* files : {&edits_.libraries, &edits_.files}) {
      for (const auto& file : *files) {
        for (const auto& name : file.names) links_[place_of(file, name)] = {file.path, file.source};
      }
    }
    for (const auto& link : edits_.links) {
      // One CDI spec serves every GPU, so it names links to devices that this container does not have.
      const bool absent_device =
          is_within(link.path, "/dev") && !root_.find(normalized(under(parent_of(link.path), link.target)));
      if (!absent_device) links_[link.path] = {link.target};
    }
  }

  /// Images hard-code the paths at which NVIDIA's toolkit or the host has a file.
  void plan_second_places(const std::vector<Loader::Folder>& indexed) {
    // An image with a loader of its own, as Nix's, says nothing of its conventions.
    Strings folders = {edits_.host_folder};
    if (!loader_.has_standard_libc()) folders = folders + Strings{"/usr/lib64", "/usr/lib/" + triplet(kNativeAbi)};
    std::erase_if(folders, [&](const Path& folder) { return folder.empty() || loader_.is_standard(folder); });
    for (const auto& library : edits_.libraries) {
      for (const auto& name : library.abi == kNativeAbi ? library.names : Strings()) {
        for (const auto& folder : name.starts_with('/') ? Strings() : folders)
          links_.try_emplace(under(folder, name), PlannedLink{library.path, library.source});
      }
    }

    // Vulkan's loader lists a GPU once for each manifest that it finds, unless it is told which to read.
    const auto has_vulkan = [](const Loader::Folder& folder) {
      return std::ranges::find(folder.entries, "libvulkan.so.1", &Fd::Entry::name) != folder.entries.end();
    };
    for (const auto& file : edits_.files) {
      if (!file.names[0].starts_with("/etc/vulkan/icd.d/nvidia_icd")) continue;
      const auto twin = under("/usr/share/vulkan/icd.d", name_of(file.names[0]));
      if (user_.names_vulkan_driver || std::ranges::none_of(indexed, has_vulkan)) {
        links_[twin] = {file.path, file.source};
      } else if (root_.resolve(twin) == file.path) {
        rootfs_.remove(twin, S_IFLNK);
      }
    }
  }

  /// Removes the links that a start under another driver left, and returns their file names. Those for this driver
  /// stay, as a container that shares the root may be using them. The list is written before any link is made, so that
  /// none is ever unlisted.
  std::set<std::string> replace_link_list() {
    if (!rootfs_.is_own(root_.fd())) return {};
    const auto path = under(edits_.home, "links");
    const auto header = concat(kLinkListHeader, " for driver ", edits_.driver_version);
    const auto old_list = root_.read(path, kMiB).value_or("");
    const auto [old_header, old_links] = cut(old_list, "\n");
    std::set<Path> listed;
    std::set<std::string> removed;
    for (const auto& link : old_header.starts_with(kLinkListHeader) ? split(old_links, "\n") : Strings()) {
      if (old_header == header) {
        listed.insert(link);
      } else if (!links_.contains(link)) {
        rootfs_.remove(link, S_IFLNK);
        if (!root_.find(link)) removed.insert(name_of(link));
      }
    }
    for (const auto& [link, planned] : links_) {
      if (!is_within(link, "/dev")) listed.insert(link);
    }
    const auto list = concat(header, "\n", join({listed.begin(), listed.end()}, "\n"), "\n");
    if (list != old_list) rootfs_.write(path, list);
    return removed;
  }

  const PlacedFile* provider_of(std::string_view name) const {
    const auto stem = library_stem(name);
    if (stem.empty() || !(has_substring(stem, "nv") || has_substring(stem, "cuda"))) return nullptr;
    const auto found = std::ranges::find_if(edits_.libraries, [&](const PlacedFile& library) {
      return library.abi == kNativeAbi && library_stem(library.names[0]) == stem;
    });
    return found == edits_.libraries.end() ? nullptr : &*found;
  }

  /// LD_LIBRARY_PATH beats the cache, and `ldconfig` points a soname at the highest version in sight, so a driver that
  /// the image ships would win. Volumes are the user's own choice, and are left alone.
  void hide_stale_libraries(const Path& folder, const std::vector<Fd::Entry>& entries) {
    if (std::ranges::none_of(entries, [&](const auto& entry) { return provider_of(entry.name); })) return;
    const auto compat = has_substring(folder, "compat") ? read_compat_driver(root_, folder) : std::nullopt;
    if (compat && !edits_.compat_dir.empty() && why_not_compat(*compat, host_).empty()) return;
    const bool is_home = loader_.is_standard(folder);
    for (const auto& entry : entries) {
      const auto* library = provider_of(entry.name);
      const auto path = under(folder, entry.name);
      const Fd file = library ? root_.open_regular(path) : Fd();
      if (!file || !rootfs_.is_own(file)) continue;
      if (const auto found = read_shared_library(reader_of(file)); found && found->abi != kNativeAbi) continue;
      // Beside our links it must stop being a library. Elsewhere links still lead to it, so it becomes the host's.
      const bool has_no_use =
          is_home && entry.type == DT_REG && linked_.contains(place_of(*library, library->names[0]));
      if (rootfs_.cover(path, has_no_use ? "/dev/null" : library->source)) {
        rootfs_.log().info(concat("the image's own ", path, " is hidden, so that the host's driver is used"));
      }
    }
  }

  void add_library_entries() {
    for (const auto& library : edits_.libraries) {
      for (const auto& name : library.names) {
        const bool only_versioned = name != library.names[0] && name == name_of(library.path);
        if (has_substring(name, "/") || only_versioned) continue;
        const auto link = place_of(library, name);
        first_.push_back({name, linked_.contains(link) ? link : library.path, LinkerCache::flags_for(library.abi)});
      }
    }
  }

  Rootfs& rootfs_;
  const Root& root_;
  const RootEdits& edits_;
  const DriverUser& user_;
  CompatHost host_;
  Loader loader_;
  Path home_folder_;
  Strings preferred_;
  std::map<Path, PlannedLink> links_;
  std::set<Path> linked_;
  std::vector<LinkerCache::Entry> first_;
};

}  // namespace

void link_driver(Rootfs& rootfs, const RootEdits& edits, const DriverUser& user) {
  DriverLinker(rootfs, edits, user).run();
}

}  // namespace davit
