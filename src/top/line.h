#pragma once

// A line of a terminal, in cells. Whatever text goes in, only printable characters come out.

#include <deque>

#include "usage/snapshot.h"

namespace davit {

enum class Ink { kPlain, kFaint, kBold, kGreen, kYellow, kRed, kCyan, kCyanOnGreen, kHeading };

/// What a terminal can show.
struct Look {
  bool has_colour = false;
  bool has_unicode = true;
};

/// Oldest first.
using History = std::deque<Amount>;

class Line {
 public:
  Line& add(std::string_view text, Ink ink = Ink::kPlain);
  /// Cut or filled to `width`. A long name loses its middle, as pods differ at the end.
  Line& left(std::string_view text, int width, Ink ink = Ink::kPlain);
  Line& right(std::string_view text, int width, Ink ink = Ink::kPlain);
  Line& fill_to(int column, Ink ink = Ink::kPlain);
  Line& bar(Amount part, int width, Ink ink);
  /// The newest `width` parts, a cell for each.
  Line& spark(const History& parts, int width);

  int width() const;
  std::string render(int columns, Look look) const;

 private:
  struct Cell {
    std::string bytes;
    int width;
    Ink ink;
  };
  std::vector<Cell> cells_;
};
using Lines = std::vector<Line>;

/// A block of that many eighths of a cell's height.
std::string_view rising_block(int eighths);

Ink health_ink(std::string_view state);

/// Adds `text` in lines of at most `columns`, each after `indent` blanks.
void add_wrapped(Lines& lines, std::string_view text, int indent, int columns, Ink ink);

}  // namespace davit
