#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "base/text.h"

namespace davit {

/// The library's ordered map copies every value, with all below it, each time that it grows. This one moves them.
template <typename Key, typename Value, typename... Rest>
struct JsonMembers : nlohmann::ordered_map<Key, Value, Rest...> {
  using Base = nlohmann::ordered_map<Key, Value, Rest...>;
  using Base::Base;

  template <typename Name>
  std::pair<typename Base::iterator, bool> emplace(Name&& name, Value value) {
    if (const auto found = this->find(name); found != this->end()) return {found, false};
    typename Base::value_type added(std::forward<Name>(name), std::move(value));
    if (this->size() == this->capacity()) {
      Base larger;
      larger.reserve(std::max<size_t>(4, 2 * this->size()));
      for (auto& member : *this) larger.emplace_back(member.first, std::move(member.second));
      this->swap(larger);
    }
    this->emplace_back(std::move(added));
    return {std::prev(this->end()), true};
  }

  template <typename Name>
  Value& operator[](Name&& name) {
    return emplace(std::forward<Name>(name), Value()).first->second;
  }
};

/// The value that JSON, YAML and TOML documents are all read into. Keys keep their order.
using Json = nlohmann::basic_json<JsonMembers>;

constexpr int kMaxNesting = 100;

/// Skips a byte order mark. A syntax error is BadInput, with `source`, line and column.
Json parse_json(std::string_view text, std::string_view source);

/// Compact for `indent` -1. Bytes that are not UTF-8 are replaced, as JSON cannot carry them.
std::string to_text(const Json& value, int indent = -1);

/// Indented, with a final newline. It is all ASCII, so that no string in it can drive a terminal.
std::string pretty(const Json& value);

/// The value at a path of keys; null if any is missing.
const Json& at(const Json& value, std::initializer_list<std::string_view> keys);

/// The string at a path of keys; empty if it is missing or no string.
std::string string_at(const Json& value, std::initializer_list<std::string_view> keys);

/// The strings of the array at a path of keys.
Strings strings_at(const Json& value, std::initializer_list<std::string_view> keys);

/// The whole number at a path of keys.
std::optional<int64_t> number_at(const Json& value, std::initializer_list<std::string_view> keys);

}  // namespace davit

/// An absent value is null.
template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(davit::Json& json, const std::optional<T>& value) {
    json = value ? davit::Json(*value) : davit::Json();
  }
  static void from_json(const davit::Json& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional(json.get<T>());
  }
};

/// Defines the conversion to a struct from an object with the named members as keys. A missing key leaves the default.
#define DAVIT_JSON_READER(Type, ...)                                                     \
  void from_json(const Json& json, Type& value) {                                        \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(DAVIT_JSON_MEMBER_IF_PRESENT, __VA_ARGS__)) \
  }

/// Defines the conversions both ways. In a stored format, renaming a member changes the format.
#define DAVIT_JSON_STRUCT(Type, ...)                                \
  void to_json(Json& nlohmann_json_j, const Type& nlohmann_json_t){ \
      NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))} DAVIT_JSON_READER(Type, __VA_ARGS__)
#define DAVIT_JSON_MEMBER_IF_PRESENT(member) \
  if (!json.is_object() || json.contains(#member)) json.at(#member).get_to(value.member);
