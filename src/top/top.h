#pragma once

#include <chrono>
#include <functional>

#include "base/json.h"

namespace davit {

/// Whether there is a terminal that can be drawn on and typed at.
bool has_screen();

/// Prints a node's or a cluster's document as a table.
void print_top(Json document);

/// Shows `first`, and then what `fetch` gives at each interval, until the user leaves. It ends the program, so as not
/// to wait for a fetch that hangs.
[[noreturn]] void run_top(Json first, const std::function<Json()>& fetch, std::chrono::milliseconds interval);

}  // namespace davit
