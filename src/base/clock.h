#pragma once

#include <cstdint>
#include <ctime>
#include <string>

namespace davit {

/// In RFC 3339 form, in UTC.
inline std::string utc_text(int64_t unix_seconds) {
  const std::time_t time = unix_seconds;
  std::tm parts{};
  char text[32] = {};
  if (::gmtime_r(&time, &parts)) std::strftime(text, sizeof text, "%FT%TZ", &parts);
  return text;
}

/// The reverse; 0 for any other text.
inline int64_t from_utc_text(const std::string& text) {
  std::tm parts{};
  const char* end = ::strptime(text.c_str(), "%FT%TZ", &parts);
  return end && !*end ? ::timegm(&parts) : 0;
}

}  // namespace davit
