#include "base/text.h"

#include <bit>
#include <cstdio>
#include <numeric>

#include "base/error.h"
#include "base/parsing.h"

namespace davit {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const auto first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) - first + 1);
}

std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::string hex(unsigned long value, int min_digits) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%0*lx", min_digits, value);
  return digits;
}

Strings split(std::string_view text, std::string_view separators) {
  Strings pieces;
  while (!text.empty()) {
    const auto end =
        std::min(separators.size() == 1 ? text.find(separators[0]) : text.find_first_of(separators), text.size());
    if (const auto piece = trim(text.substr(0, end)); !piece.empty()) pieces.emplace_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string join(const Strings& pieces, std::string_view separator) {
  std::string text;
  for (const auto& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

std::pair<std::string, std::string> cut(std::string_view text, std::string_view separator) {
  const auto at = text.find(separator);
  if (at == std::string_view::npos) return {std::string(text), {}};
  return {std::string(text.substr(0, at)), std::string(text.substr(at + separator.size()))};
}

std::string_view without_bom(std::string_view text, std::string_view source) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw BadInput(concat(source, " is saved as UTF-16"), "save it as UTF-8");
  }
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

std::string printable(std::string_view text) {
  const auto valid = valid_utf8(text);
  std::string result;
  for (size_t at = 0, size = 0; at < valid.size(); at += size) {
    const unsigned char first = valid[at];
    size = std::max(std::countl_one(first), 1);
    char32_t code = size == 1 ? first : first & (0x7f >> size);
    for (size_t i = 1; i < size; ++i) code = code << 6 | (valid[at + i] & 0x3f);
    // These reorder or break the line that they are shown in.
    const bool moves_text = code == 0x61c || code == 0x200e || code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
                            (code >= 0x2066 && code <= 0x2069);
    if (code < 0x20 || (code >= 0x7f && code < 0xa0)) {
      result += "\\x" + hex(code, 2);
    } else if (moves_text) {
      result += "\\u" + hex(code, 4);
    } else {
      result.append(valid, at, size);
    }
  }
  return result;
}

std::string quote(std::string_view text) {
  constexpr size_t kMaxLength = 120;
  return concat('"', printable(text.substr(0, kMaxLength)), text.size() > kMaxLength ? "...\"" : "\"");
}

std::string suggest(std::string_view word, const Strings& candidates) {
  const auto wanted = lower(word.substr(0, 100));
  std::string advice;
  size_t best = std::max<size_t>(2, wanted.size() / 3) + 1;
  for (const auto& candidate : candidates) {
    if (const auto distance = edit_distance(wanted, lower(candidate)); distance < best) {
      best = distance;
      advice = concat("did you mean ", quote(candidate), "?");
    }
  }
  return advice;
}

uint64_t stable_hash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  return hash;
}

std::string size_text(uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, " bytes");
  int unit = 1;
  while (unit < 4 && bytes >> (10 * unit) >= 1024) ++unit;
  const auto tenths = ((bytes >> (10 * unit - 10)) * 10 + 512) / 1024;
  return concat(tenths / 10, ".", tenths % 10, " ", " KMGT"[unit], "iB");
}

std::string table(const std::vector<Strings>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], printable(row[i]).size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const auto cell = printable(row[i]);
      line += cell + std::string(widths[i] - cell.size() + 2, ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw os_error("write to", "standard output");
  }
}

}  // namespace davit
