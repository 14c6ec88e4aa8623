#pragma once

#include "base/path.h"
#include "base/text.h"

namespace davit {

/// The text of NVIDIA's config file after `nvidia-ctk config --set`, with its comments kept. Each of `sets` is
/// KEY[=VALUE], or several with commas between. The items of a list are split at `separators`.
std::string edit_nvidia_config(std::string text, const Path& source, const Strings& sets, std::string_view separators);

}  // namespace davit
