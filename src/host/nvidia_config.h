#pragma once

// The NVIDIA Container Toolkit's config.toml, read as davit's settings.

#include "host/settings.h"

namespace davit {

Path nvidia_config_path();

/// Applies one of its keys. One that davit has no use for, or does not know, is added to `settings.notes`.
void apply_nvidia_setting(const std::string& key, const Json& value, const Path& source, Settings& settings);

/// A value of the type that the key takes; null if the toolkit has no such key.
Json nvidia_setting_type(std::string_view key);

/// The file that the toolkit installs. Guides edit it by taking the # from a line.
std::string stock_nvidia_config();

/// The release of the toolkit whose interfaces davit has. Scripts compare it with the one that brought a feature.
constexpr const char* kToolkitVersion = "1.20.0";

/// What the toolkit's program of that title prints for `--version`.
std::string toolkit_version(std::string_view title);

}  // namespace davit
