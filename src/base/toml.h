#pragma once

#include "base/json.h"

namespace davit {

/// Tables become objects, with their keys sorted; dates become strings. A syntax error is BadInput, with `source`, line
/// and column.
Json parse_toml(std::string_view text, std::string_view source);

}  // namespace davit
