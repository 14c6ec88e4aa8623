#pragma once

#include "base/json.h"
#include "base/version.h"
#include "host/host.h"
#include "host/settings.h"

namespace davit {

struct CdiOptions {
  /// `auto`, `nvml`, `wsl` or `csv` for GPUs; or `management`, `gds`, `mofed`, `gdrcopy`, `nvswitch` or `imex`.
  std::string mode = "auto";
  std::string kind = "nvidia.com/gpu";
  Strings name_strategies = {"index", "uuid"};  ///< of `index`, `type-index` and `uuid`
  Strings device_ids = {"all"};
  bool all_device = true;
};

/// A spec with the incumbent's device names, in the lowest spec version that can say it.
Json make_cdi_spec(const Host& host, const CdiOptions& options, const Settings& settings);

bool is_cdi_kind(std::string_view kind);
bool is_cdi_device_name(std::string_view name);

/// Nothing if what it states is no version.
std::optional<Version> stated_cdi_version(const Json& spec);
std::string lowest_cdi_version(const Json& spec);

/// Replaces the folder `from` with `to` at the start of each host path, or of each container path.
void move_cdi_root(Json& spec, const Path& from, const Path& to, bool host_paths);

}  // namespace davit
