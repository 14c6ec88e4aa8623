#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace davit {

using Strings = std::vector<std::string>;

/// Strings and integers, run together.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

/// The whole of `text` as a number, or nothing.
template <typename Number = int>
std::optional<Number> parse_number(std::string_view text, int base = 10) {
  Number value{};
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (status != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

template <typename Value>
void add_once(std::vector<Value>& values, const std::type_identity_t<Value>& value) {
  if (!contains(values, value)) values.push_back(value);
}

inline Strings operator+(Strings first, const Strings& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

inline bool has_substring(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
std::string hex(unsigned long value, int min_digits = 1);

/// FNV-1a, as std::hash may differ between builds.
uint64_t stable_hash(std::string_view text);

/// The trimmed, non-empty pieces between any of `separators`.
Strings split(std::string_view text, std::string_view separators);
std::string join(const Strings& pieces, std::string_view separator);

/// What stands before and after the first `separator`; all of it is before if there is none.
std::pair<std::string, std::string> cut(std::string_view text, std::string_view separator);

/// Drops a UTF-8 byte order mark. Refuses UTF-16, naming `source`.
std::string_view without_bom(std::string_view text, std::string_view source);

/// Valid UTF-8 with its control characters escaped, bidirectional ones too, so that a stranger's text cannot drive a
/// terminal or forge a log line.
std::string printable(std::string_view text);

/// A stranger's text in quotes, shortened if long.
std::string quote(std::string_view text);

/// `did you mean "x"?` for the candidate that `word` most likely misspells, else empty.
std::string suggest(std::string_view word, const Strings& candidates);

/// Such as 1.5 GiB.
std::string size_text(uint64_t bytes);

/// Rows with their columns aligned.
std::string table(const std::vector<Strings>& rows);

void print(std::string_view text);

}  // namespace davit
