#pragma once

#include <string>

namespace davit {

/// Adds `--node NODE` to each command of davit's in `text` that must run on the node, so that it works from a laptop.
std::string for_remote_reader(std::string text, const std::string& node);

}  // namespace davit
