#pragma once

// What the readers of JSON, TOML and YAML share.

#include <span>

#include "base/json.h"

namespace davit {

using KeyAndValue = std::pair<std::string, Json>;

/// Moves `members` into an object. A repeated key keeps its first place and its last value. Adding them one by one
/// would search all the earlier ones each time.
Json object_of(std::span<KeyAndValue> members);

/// Copying and printing a value recurse, so none may be deeper than kMaxNesting.
[[noreturn]] void refuse_nesting(std::string_view source);

/// Replaces each byte that is not UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view text);

/// Just past the JSON or TOML string whose quote is at `begin`.
size_t end_of_string(std::string_view text, size_t begin);

}  // namespace davit
