#pragma once

#include <functional>

// Bringing what is on disk into line with the loaded driver. No container's start does this.

#include "host/store.h"
#include "inject/cdi_spec.h"

namespace davit {

struct Refreshed {
  Host host;
  StoreChange store;
  bool store_is_put_off = false;
  Strings specs;     ///< the CDI specs written
  Strings warnings;  ///< what the operator should know
  /// What could not be done. Containers still start, so the rest was done regardless.
  std::vector<Error> failures;
};

/// Updates the store, the inventory, the device nodes and their /dev/char links. `skips_copying` leaves out a long
/// copy into the store, and must call again.
Refreshed refresh_host(const Settings& settings, bool is_urgent = false);

/// The same, but with no search and no work on the store while the driver's files are still the `known` ones.
Refreshed recheck_host(const Settings& settings, const Driver& known);

/// `refresh_host`, and then writes davit's CDI spec and rewrites each that `save_cdi_spec` wrote.
Refreshed refresh(const Settings& settings);

/// Writes a spec, in the format that the name's extension says, and notes it for `refresh` to keep current.
void save_cdi_spec(const Path& path, const Json& spec, const CdiOptions& options, const Settings& settings);

/// Removes every spec that davit wrote and that nobody has changed since. Returns their paths.
Strings remove_cdi_specs(const Settings& settings, const std::function<bool(const Path&)>& is_meant);

/// What an operator must set before SELinux lets containers open the GPUs; empty if nothing.
std::string selinux_advice(const Settings& settings);

}  // namespace davit
