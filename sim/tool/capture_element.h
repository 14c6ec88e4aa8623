#pragma once

#include <pugixml.hpp>

#include "base/text.h"

namespace davit::sim {

/// An element of a capture, which may be missing.
class Element {
 public:
  /// `notes` gets a line for each text that is neither a figure nor a known reason for having none.
  Element(pugi::xml_node node, std::string origin, Strings& notes)
      : node_(node), origin_(std::move(origin)), notes_(&notes) {}

  /// The first of those paths that is there, as drivers have renamed elements. `|` separates them.
  Element operator[](std::string_view paths) const;
  std::vector<Element> children(const char* name) const;
  std::vector<Element> children() const;
  Element described_as(std::string origin) const { return {node_, std::move(origin), *notes_}; }

  explicit operator bool() const { return !node_.empty(); }
  std::string name() const { return node_.name(); }
  std::string attribute(const char* name) const { return node_.attribute(name).value(); }
  const std::string& origin() const { return origin_; }

  /// Its text; empty if that is an error, N/A or another word for no answer.
  std::string text() const;
  bool is(std::string_view word) const { return lower(text()) == word; }
  /// Whether it says that the GPU has no such thing.
  bool is_unsupported() const;
  /// Whether that text stands in it or in any element within it.
  bool shows(std::string_view text) const;

  /// The figure before `unit`, times `scale`. A figure in another form is BadInput.
  std::optional<int64_t> number(std::string_view unit = "", int scale = 1) const;

  void note(const std::string& text) const { add_once(*notes_, concat(origin_, " ", text)); }

 private:
  std::string whole_text() const { return std::string(trim(node_.text().get())); }

  pugi::xml_node node_;
  std::string origin_;
  Strings* notes_;
};

}  // namespace davit::sim
