#pragma once

// Reading the values of a profile. A wrong one is BadInput.

#include "base/json.h"

namespace davit::sim {

void check_keys(const Json& object, const Strings& known, std::string_view where);

/// A whole number of at least 0, or `fallback` if the key is missing.
int64_t number_or(const Json& object, const char* key, int64_t fallback);

/// A size in MiB, which may have a fraction, as bytes.
uint64_t bytes_or(const Json& object, const char* key, uint64_t fallback);

bool is_true_or(const Json& object, const char* key, bool fallback);

/// The position of the key's value among `names`.
size_t position_or(const Json& object, const char* key, const Strings& names, size_t fallback);

}  // namespace davit::sim
