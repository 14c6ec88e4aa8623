#include "engines/nvidia_config_edit.h"

#include "base/command.h"
#include "base/error.h"
#include "engines/document.h"
#include "host/nvidia_config.h"

namespace davit {
namespace {

/// A value may hold commas too, so only one that comes before a key starts another assignment.
Strings assignments_in(const Strings& sets) {
  Strings assignments;
  for (const auto& set : sets) {
    const auto first = assignments.size();
    for (const auto& piece : split(set, ",")) {
      const auto name = cut(piece, "=").first;
      const bool is_misspelt_key = name != piece && has_substring(name, "-");
      if (assignments.size() == first || !nvidia_setting_type(name).is_null() || is_misspelt_key) {
        assignments.push_back(piece);
      } else {
        assignments.back() += "," + piece;
      }
    }
  }
  return assignments;
}

/// Null for one that takes the key away.
Json value_of(const std::string& assignment, std::string_view separators) {
  const auto [key, text] = cut(assignment, "=");
  const auto type = nvidia_setting_type(key);
  if (type.is_null())
    throw BadInput(concat(quote(key), " is not a key of NVIDIA's config"), "docs/migrating.md lists them");
  if (type.is_boolean()) {
    Arguments word;
    word.add(key, text);
    return text == "nil" ? Json() : Json(word.is_on(key));
  }
  if (!has_substring(assignment, "="))
    throw BadInput(concat(key, " needs a value"), concat("write --set ", key, "=VALUE"));
  return type.is_array() ? Json(split(text, separators)) : Json(text);
}

/// Takes the # from the stock line of that key. Left there, a guide's `sed` would make the key appear twice.
std::string uncommented(std::string text, const std::string& key) {
  std::string table;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    const auto line = trim(std::string_view(text).substr(start, end - start));
    if (line.starts_with('[')) table = cut(line.substr(1), "]").first + ".";
    if (line.starts_with('#') && concat(table, trim(cut(line.substr(1), "=").first)) == key &&
        has_substring(stock_nvidia_config(), concat(line, "\n"))) {
      return text.erase(text.find('#', start), 1);
    }
  }
  return text;
}

}  // namespace

std::string edit_nvidia_config(std::string text, const Path& source, const Strings& sets, std::string_view separators) {
  for (const auto& assignment : assignments_in(sets)) {
    const auto key = cut(assignment, "=").first;
    const auto value = value_of(assignment, separators);
    Document document(text, Document::Syntax::kToml, source);
    if (value.is_null()) {
      document.erase(split(key, "."));
    } else {
      Settings check;
      apply_nvidia_setting(key, value, "--set", check);
      if (value_at(document.value(), split(key, ".")).is_null())
        document = {uncommented(text, key), Document::Syntax::kToml, source};
      document.set(split(key, "."), value);
    }
    text = document.text();
  }
  return Document(text, Document::Syntax::kToml, source).text();
}

}  // namespace davit
