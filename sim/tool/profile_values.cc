#include "tool/profile_values.h"

#include "base/error.h"
#include "base/file.h"

namespace davit::sim {

void check_keys(const Json& object, const Strings& known, std::string_view where) {
  if (!object.is_object()) throw BadInput(concat(where, " is not a mapping"), "docs/simulator.md has the format");
  for (const auto& item : object.items()) {
    if (contains(known, item.key())) continue;
    throw BadInput(concat(where, " has the unknown key ", quote(item.key())), "its keys are: " + join(known, ", "));
  }
}

int64_t number_or(const Json& object, const char* key, int64_t fallback) {
  const auto number = number_at(object, {key});
  if (number >= 0 || at(object, {key}).is_null()) return number.value_or(fallback);
  throw BadInput(concat("the profile's ", key, " is not a whole number"), "write it in digits, without quotes");
}

uint64_t bytes_or(const Json& object, const char* key, uint64_t fallback) {
  const auto& value = at(object, {key});
  if (value.is_null()) return fallback;
  // YAML's fractions are read as text, for the sake of versions such as 9.0.
  const auto text = value.is_string() ? value.get<std::string>() : to_text(value);
  double mib = -1;
  const auto* end = std::from_chars(text.data(), text.data() + text.size(), mib).ptr;
  if (end == text.data() + text.size() && mib >= 0 && mib < 1e9) return static_cast<uint64_t>(mib * kMiB);
  throw BadInput(concat("the profile's ", key, " is not a size in MiB"), "write it in digits, with no unit");
}

bool is_true_or(const Json& object, const char* key, bool fallback) {
  const auto& value = at(object, {key});
  if (value.is_null() || value.is_boolean()) return value.is_null() ? fallback : value.get<bool>();
  throw BadInput(concat("the profile's ", key, " is neither true nor false"), "write one of them, without quotes");
}

size_t position_or(const Json& object, const char* key, const Strings& names, size_t fallback) {
  if (at(object, {key}).is_null()) return fallback;
  const auto found = std::ranges::find(names, string_at(object, {key}));
  if (found == names.end())
    throw BadInput(concat("the profile's ", key, " is wrong"), "use one of: " + join(names, ", "));
  return found - names.begin();
}

}  // namespace davit::sim
