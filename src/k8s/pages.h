#pragma once

#include <functional>

#include "base/json.h"

namespace davit {

constexpr int kMaxListPages = 1000;

/// Hands over each page of a list, and returns its version. `get` makes one request; `query` has a `?`.
std::string read_pages(const std::function<Json(const std::string& path)>& get, const std::string& query,
                       const std::function<void(const Json& items)>& use);

}  // namespace davit
