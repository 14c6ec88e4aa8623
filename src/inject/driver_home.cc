#include "inject/driver_home.h"

#include "base/file.h"

namespace davit {
namespace {

bool shows(const Root& root, const Path& path, const Path& source) {
  const Fd inside = root.find(path);
  const auto outside = inside ? status_of(source) : std::nullopt;
  return outside && inside.status().st_dev == outside->st_dev && inside.status().st_ino == outside->st_ino;
}

/// The runtime's mount that holds `file`: the whole store, one of its groups, or the file alone. The source comes from
/// the edits and is only compared with the container's, so the image never picks it.
std::optional<Mount> mount_of(const Root& root, const PlacedFile& file, const Path& home) {
  const Mount group{parent_of(file.source), parent_of(file.path)};
  for (const auto& mount : {Mount{parent_of(group.source), parent_of(group.path)}, group, {file.source, file.path}}) {
    if (mount.path != home && is_within(mount.path, home) && shows(root, mount.path, mount.source)) return mount;
  }
  return std::nullopt;
}

}  // namespace

RootEdits move_driver_under_usr(Rootfs& rootfs, RootEdits edits) {
  if ((edits.libraries.empty() && edits.files.empty()) || !rootfs.make_folder(kUsrHome)) return edits;
  const auto moved = [&](const Path& path) { return under(kUsrHome, path.substr(edits.home.size())); };
  Strings mirrored;
  const auto mirror = [&](const PlacedFile& file) {
    if (std::ranges::any_of(mirrored, [&](const Path& folder) { return is_within(file.path, folder); })) return true;
    const auto mount = mount_of(rootfs.root(), file, edits.home);
    // An earlier hook of the same container may have made it.
    const bool is_there = mount && (shows(rootfs.root(), moved(mount->path), mount->source) ||
                                    rootfs.mount(mount->source, moved(mount->path), Bind::kReadOnly));
    if (is_there) mirrored.push_back(mount->path);
    return is_there;
  };
  for (auto* files : {&edits.libraries, &edits.files}) {
    for (auto& file : *files) {
      if (mirror(file)) file.path = moved(file.path);
    }
  }
  return edits;
}

}  // namespace davit
