#pragma once

#include <cstdio>

#include "base/log.h"
#include "base/text.h"

namespace davit {

/// A line of a long-running program's log, on stderr. Safe from any thread.
inline void log_line(Level level, std::string_view message) {
  std::fputs(concat(timestamp(), level == Level::kInfo ? " info " : " warning ", printable(message), "\n").c_str(),
             stderr);
}
inline void log_info(std::string_view message) { log_line(Level::kInfo, message); }
inline void log_warning(std::string_view message) { log_line(Level::kWarning, message); }

}  // namespace davit
