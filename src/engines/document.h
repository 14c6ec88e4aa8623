#pragma once

#include "base/json.h"
#include "base/path.h"
#include "engines/scanner.h"

namespace davit {

/// A config file that is edited as text, so that its comments, order, spacing, byte order mark and line ends survive.
/// Every edit is parsed back, and throws if it did anything but what was asked.
class Document {
 public:
  /// A Go template has one key, kBlock: the text between two marker lines.
  enum class Syntax { kJson, kToml, kTemplate };
  static constexpr const char* kBlock = "block";

  /// A syntax error is BadInput, with `source`, line and column.
  Document(std::string_view text, Syntax syntax, Path source);

  std::string text() const { return bom_ + text_; }
  const Json& value() const { return value_; }

  /// An object is merged into what is there, key by key.
  void set(const Keys& keys, const Json& value);
  void erase(const Keys& keys);

 private:
  Json parse() const;
  void expect(const Json& wanted, const Keys& keys);
  void splice(size_t begin, size_t end, std::string_view replacement);
  std::string episode(const Json& value, size_t at, bool on_one_line) const;
  void replace(const Member& member, const Keys& keys, const Json& value);
  void set_inline(size_t open, const Keys& keys, size_t depth, const Json& value);
  void set_in_toml(const Keys& keys, const Json& value);
  void erase_member(size_t open, size_t index);
  bool erase_inline(size_t open, const Keys& keys, size_t depth);
  bool erase_in_toml(const Keys& keys);
  void set_block(std::string_view block);

  std::string text_;
  std::string bom_;
  Syntax syntax_;
  Path source_;
  Json value_;
};

/// Null if any key is missing.
const Json& value_at(const Json& document, const Keys& keys);

/// `value` inside an object for each key.
Json nested(const Keys& keys, Json value);

/// Equal but for the order of keys and for empty tables.
bool same_settings(const Json& a, const Json& b);

}  // namespace davit
