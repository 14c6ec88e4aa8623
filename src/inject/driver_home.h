#pragma once

#include "inject/rootfs.h"
#include "plan/edits.h"

namespace davit {

/// Where programs reach the driver. A sandbox inside a container usually keeps /usr, and nothing like /.davit.
constexpr const char* kUsrHome = "/usr/lib/davit-driver";

/// Mounts the driver's files below kUsrHome as well, and returns the edits with those paths. A runtime cannot make
/// that mount itself, since a volume on /usr would fail the start or be written to. Where such a volume is in the
/// way, the paths stay as they are.
RootEdits move_driver_under_usr(Rootfs& rootfs, RootEdits edits);

}  // namespace davit
