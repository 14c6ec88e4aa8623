#pragma once

#include "inject/rootfs.h"
#include "plan/edits.h"

namespace davit {

/// What bears on the links, of the container that gets them.
struct DriverUser {
  std::vector<int> brands;  ///< of its GPUs
  Strings library_path;
  bool names_vulkan_driver;  ///< its environment tells Vulkan's loader which manifests to read
};

/// Makes the mounted driver the one that the container's programs find: links it into the image's folders, hides the
/// image's own driver files, chooses forward compatibility, and writes the linker cache. First undoes what an earlier
/// start left, perhaps under another driver.
void link_driver(Rootfs& rootfs, const RootEdits& edits, const DriverUser& user);

}  // namespace davit
