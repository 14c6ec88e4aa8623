#include "tool/capture_element.h"

#include <cmath>

#include "base/error.h"

namespace davit::sim {
namespace {

/// Some versions put an error in brackets.
std::string plain_words(std::string_view text) { return lower(join(split(text, "[] \t\r\n"), " ")); }

bool is_no_answer(std::string_view text) {
  constexpr std::string_view kWords[] = {"",
                                         "n/a",
                                         "not supported",
                                         "not found",
                                         "function not found",
                                         "insufficient permissions",
                                         "requested functionality has been deprecated",
                                         "gpu is lost",
                                         "gpu requires reset",
                                         "unknown error",
                                         "redacted",
                                         "removed"};
  return contains(kWords, plain_words(text));
}

}  // namespace

Element Element::operator[](std::string_view paths) const {
  pugi::xml_node found;
  for (const auto& path : split(paths, "|")) {
    if (!found) found = node_.first_element_by_path(path.c_str());
  }
  return {found, origin_, *notes_};
}

std::vector<Element> Element::children(const char* name) const {
  auto all = children();
  std::erase_if(all, [&](const Element& child) { return child.name() != name; });
  return all;
}

std::vector<Element> Element::children() const {
  std::vector<Element> all;
  for (const auto child : node_.children()) {
    if (child.type() == pugi::node_element) all.emplace_back(child, origin_, *notes_);
  }
  return all;
}

std::string Element::text() const {
  return is_no_answer(whole_text()) ? "" : join(split(whole_text(), " \t\r\n"), " ");
}

bool Element::is_unsupported() const {
  const auto words = plain_words(whole_text());
  return words == "n/a" || words == "not supported";
}

bool Element::shows(std::string_view text) const {
  return !node_.find_node([&](pugi::xml_node inner) { return plain_words(inner.value()) == text; }).empty();
}

std::optional<int64_t> Element::number(std::string_view unit, int scale) const {
  const auto given = text();
  if (given.empty()) return std::nullopt;
  if (given.find_first_of("0123456789") == std::string::npos) {
    note(concat("has ", quote(given), " for ", name(), ", which is taken as no figure"));
    return std::nullopt;
  }
  double value = 0;
  const char* end = given.data() + given.size();
  const auto [rest, status] = std::from_chars(given.data(), end, value, std::chars_format::fixed);
  const bool is_whole = scale > 1 || value == std::floor(value);
  if (status != std::errc() || trim({rest, end}) != unit || !is_whole || !(value >= 0 && value * scale < 9e18)) {
    throw BadInput(concat(origin_, " has ", quote(given), " for ", name()),
                   concat("write it as nvidia-smi does, such as: ", trim(concat("16 ", unit))));
  }
  return std::llround(value * scale);
}

}  // namespace davit::sim
