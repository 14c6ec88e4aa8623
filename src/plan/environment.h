#pragma once

// NVIDIA's contract of environment variables, annotations and mounts by which a container asks for GPUs.

#include <map>

#include "host/settings.h"
#include "plan/request.h"

namespace davit {

struct Pod {
  std::string uid;
  std::string name_space;
  std::string container;
};

/// What a container's configuration says, as far as it bears on GPUs.
struct Container {
  std::map<std::string, std::string> env;
  std::map<std::string, std::string> annotations;
  Strings null_mounts;          ///< where /dev/null is mounted
  bool privileged = false;      ///< has CAP_SYS_ADMIN, in the host's user namespace
  bool engine_request = false;  ///< the engine itself asked, as for `--gpus`
  std::optional<Pod> pod;

  std::string variable(const std::string& name) const;
};

/// The devices that a container names, and where. It never fails, so that a request that will be refused cannot stop a
/// start.
struct NamedDevices {
  Strings names;  ///< empty if it asks for nothing
  std::string source;
  std::string ignored = {};  ///< why a request was passed over, if one was
};
NamedDevices named_devices(const Container& container, const Settings& settings);

/// The whole request. With `narrow`, NVIDIA_DRIVER_CAPABILITIES selects the driver's files.
Request read_request(const Container& container, const NamedDevices& devices, const Settings& settings, bool narrow);

/// A request for `names` with nothing else asked, as the settings shape it.
Request plain_request(const Strings& names, const std::string& source, const Settings& settings);

}  // namespace davit
