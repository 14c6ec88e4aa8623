#pragma once

#include "host/host.h"
#include "host/settings.h"

namespace davit {

/// A driver's files, and the paths whose change would make the list stale.
struct FoundDriver {
  Driver driver;
  Strings watched;
  std::optional<timespec> read_at = {};  ///< the start of the search
};

/// The files below `root` that belong to driver `version`, wherever a distribution puts them. With no version, the
/// newest installed is taken.
FoundDriver find_driver_files(const Settings& settings, const Path& root, const std::string& version);

/// The sockets and folders of the driver's daemons, and GPUDirect Storage's files. They come and go, so they are never
/// cached.
std::vector<FixedFile> find_service_files(const Settings& settings, const Path& driver_root);

}  // namespace davit
