#include "top/line.h"

#include <cmath>

namespace davit {
namespace {

using CodeRange = std::pair<char32_t, char32_t>;

// A static program has no locale from which wcwidth could learn these.
constexpr CodeRange kWideCodes[] = {{0x1100, 0x115f}, {0x2e80, 0xa4cf},   {0xac00, 0xd7a3},
                                    {0xf900, 0xfaff}, {0xfe30, 0xfe6f},   {0xff00, 0xff60},
                                    {0xffe0, 0xffe6}, {0x1f300, 0x1faff}, {0x20000, 0x3fffd}};
/// Marks that take no room, or that turn the rest of the line around.
constexpr CodeRange kUnseenCodes[] = {{0x300, 0x36f},   {0x61c, 0x61c},   {0x200b, 0x200f}, {0x2028, 0x202e},
                                      {0x2060, 0x206f}, {0xfe00, 0xfe0f}, {0xfeff, 0xfeff}};

template <typename Ranges>
bool is_among(const Ranges& ranges, char32_t code) {
  return std::ranges::any_of(ranges,
                             [&](const CodeRange& range) { return code >= range.first && code <= range.second; });
}

std::string in_ascii(const std::string& bytes, int width) {
  constexpr std::pair<std::string_view, char> kLikes[] = {{"▁▂", '_'}, {"▃▄", '-'}, {"▅▆▇", '='}, {"█■", '#'},
                                                          {"·┈", '.'}, {"─━", '-'}, {"│├", '|'},  {"└", '`'},
                                                          {"…", '~'},  {"°", ' '},  {"▶", '>'}};
  for (const auto& [originals, like] : kLikes) {
    if (has_substring(originals, bytes)) return {like};
  }
  return std::string(width, '?');
}

}  // namespace

Line& Line::add(std::string_view text, Ink ink) {
  const auto valid = plain_text(text);
  for (size_t at = 0, length = 0; at < valid.size(); at += length) {
    const auto lead = static_cast<unsigned char>(valid[at]);
    length = lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    char32_t code = length == 1 ? lead : lead & (0xff >> (length + 1));
    for (const char next : valid.substr(at + 1, length - 1)) code = code << 6 | (next & 0x3f);
    cells_.push_back(
        {is_among(kUnseenCodes, code) ? "?" : valid.substr(at, length), is_among(kWideCodes, code) ? 2 : 1, ink});
  }
  return *this;
}

Line& Line::left(std::string_view text, int width, Ink ink) {
  const int end = this->width() + width;
  Line piece;
  auto& cells = piece.add(text, ink).cells_;
  if (int excess = piece.width() - width; excess > 0) {
    for (++excess; excess > 0 && !cells.empty(); cells.erase(cells.begin() + cells.size() / 2)) {
      excess -= cells[cells.size() / 2].width;
    }
    if (width > 0) cells.insert(cells.begin() + (cells.size() + 1) / 2, {"…", 1, ink});
  }
  cells_.insert(cells_.end(), cells.begin(), cells.end());
  return fill_to(end, ink);
}

Line& Line::right(std::string_view text, int width, Ink ink) {
  return fill_to(this->width() + width - Line().add(text).width(), ink).add(text, ink);
}

Line& Line::fill_to(int column, Ink ink) {
  cells_.insert(cells_.end(), std::max(column - width(), 0), {" ", 1, ink});
  return *this;
}

Line& Line::bar(Amount part, int width, Ink ink) {
  const int full = part && *part >= 0.005 ? std::max<int>(1, std::lround(*part * width)) : 0;
  for (int cell = 0; cell < width; ++cell) {
    cells_.push_back(cell < full ? Cell{"■", 1, ink} : Cell{part ? "·" : " ", 1, Ink::kFaint});
  }
  return *this;
}

Line& Line::spark(const History& parts, int width) {
  const int shown = std::clamp<int>(width, 0, parts.size());
  fill_to(this->width() + width - shown);
  for (auto part = parts.end() - shown; part != parts.end(); ++part) {
    const double value = part->value_or(0);
    // Short of a whole cell, so that the rows stay apart.
    cells_.push_back({std::string(*part ? rising_block(1 + std::lround(value * 6)) : "·"), 1,
                      value < 0.01 ? Ink::kFaint : Ink::kGreen});
  }
  return *this;
}

int Line::width() const {
  int sum = 0;
  for (const auto& cell : cells_) sum += cell.width;
  return sum;
}

std::string Line::render(int columns, Look look) const {
  constexpr const char* kCodes[] = {"0", "0;2", "0;1", "0;32", "0;33", "0;1;31", "0;36", "0;96;42", "0;7"};
  std::string text;
  auto ink = Ink::kPlain;
  for (const auto& cell : cells_) {
    if ((columns -= cell.width) < 0) break;
    if (look.has_colour && std::exchange(ink, cell.ink) != cell.ink)
      text += concat("\033[", kCodes[static_cast<int>(ink)], "m");
    text += look.has_unicode || cell.bytes.size() == 1 ? cell.bytes : in_ascii(cell.bytes, cell.width);
  }
  return ink == Ink::kPlain ? text.substr(0, text.find_last_not_of(' ') + 1) : text + "\033[0m";
}

std::string_view rising_block(int eighths) {
  constexpr std::string_view kBlocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  return kBlocks[std::clamp(eighths, 0, 8)];
}

Ink health_ink(std::string_view state) {
  return state == "healthy" ? Ink::kGreen : state == "degraded" || state == "unknown" ? Ink::kYellow : Ink::kRed;
}

void add_wrapped(Lines& lines, std::string_view text, int indent, int columns, Ink ink) {
  const auto first = lines.size();
  for (const auto& word : split(text, " ")) {
    if (lines.size() == first || lines.back().width() + 1 + static_cast<int>(word.size()) > columns) {
      lines.emplace_back().fill_to(indent).add(word, ink);
    } else {
      lines.back().add(" " + word, ink);
    }
  }
}

}  // namespace davit
