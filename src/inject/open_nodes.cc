#include "inject/open_nodes.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <cstring>

#include "base/process.h"

namespace davit {
namespace {

/// SELinux lets a container open a node by its label.
bool copy_label(const Path& from, const Path& to) {
  char label[256];
  const auto size = ::getxattr(from.c_str(), "security.selinux", label, sizeof label);
  return size <= 0 || ::setxattr(to.c_str(), "security.selinux", label, size, 0) == 0;
}

}  // namespace

Fd make_open_copies(const std::vector<DeviceNode>& nodes, const Log& log) {
  if (nodes.empty() || !is_host_root()) return Fd();
  const Fd context(::fsopen("tmpfs", FSOPEN_CLOEXEC));
  const bool created = context && ::fsconfig(context.get(), FSCONFIG_SET_STRING, "mode", "755", 0) == 0 &&
                       ::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0;
  Fd copies(created ? ::fsmount(context.get(), FSMOUNT_CLOEXEC, 0) : -1);
  const auto copy = [&](const DeviceNode& node) {
    const auto path = under(copies.proc_path(), copy_name(node));
    return ::mknod(path.c_str(), S_IFCHR, makedev(node.major, node.minor)) == 0 &&
           ::chmod(path.c_str(), node.open_mode()) == 0 && copy_label(node.host_path, path);
  };
  if (copies && std::ranges::all_of(nodes, copy)) return copies;
  log.info(concat("nodes that the host limits to a group stay so, as no copy can be made: ", std::strerror(errno)));
  return Fd();
}

}  // namespace davit
