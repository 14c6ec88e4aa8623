#pragma once

#include <string>
#include <string_view>

namespace davit {

/// Decodes up to the padding, or to whatever else is no digit.
inline std::string from_base64(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  unsigned pending = 0;
  int bits = 0;
  for (const char c : text.substr(0, text.find_first_not_of(kDigits))) {
    pending = pending << 6 | kDigits.find(c);
    bits += 6;
    if (bits >= 8) bytes += static_cast<char>(pending >> (bits -= 8));
  }
  return bytes;
}

}  // namespace davit
