#include "k8s/quantity.h"

namespace davit::k8s {
namespace {

struct Scale {
  int64_t power_of_ten = 0;
  size_t power_of_1024 = 0;
};

/// Removes a leading sign. Returns whether it was a minus.
bool take_sign(std::string_view& text) {
  const bool is_negative = text.starts_with('-');
  if (is_negative || text.starts_with('+')) text.remove_prefix(1);
  return is_negative;
}

std::optional<Scale> scale_of(std::string_view suffix) {
  if (suffix.empty()) return Scale();
  const auto decimal = std::string_view("num kMGTPE").find(suffix[0]);
  const auto binary = std::string_view("KMGTPE").find(suffix[0]);
  if (suffix.size() == 1 && decimal != std::string_view::npos) return Scale{3 * static_cast<int64_t>(decimal) - 9, 0};
  if (suffix.substr(1) == "i" && binary != std::string_view::npos) return Scale{0, binary + 1};
  if (suffix[0] != 'e' && suffix[0] != 'E') return std::nullopt;
  suffix.remove_prefix(1);
  const int64_t sign = take_sign(suffix) ? -1 : 1;
  const auto exponent = parse_number<uint32_t>(suffix);
  return exponent ? std::optional(Scale{sign * *exponent, 0}) : std::nullopt;
}

/// In decimal digits, as a double would make 0.1Gi or 8.2k inexact.
void multiply_by_1024(std::string& digits) {
  int carry = 0;
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit, carry /= 10) {
    carry += (*digit - '0') * 1024;
    *digit = static_cast<char>('0' + carry % 10);
  }
  digits.insert(0, concat(carry));
}

}  // namespace

std::optional<Quantity> Quantity::parse(std::string_view text) {
  text = trim(text);
  const bool is_negative = take_sign(text);
  const auto number = text.substr(0, text.find_first_not_of("0123456789."));
  const auto [whole, fraction] = cut(number, ".");
  const auto scale = scale_of(text.substr(number.size()));
  auto digits = whole + fraction;
  if (!scale || digits.empty() || has_substring(fraction, ".")) return std::nullopt;
  for (size_t i = 0; i < scale->power_of_1024; ++i) multiply_by_1024(digits);
  digits.erase(0, digits.find_first_not_of('0'));
  if (digits.empty()) return Quantity();

  // The first `count` digits, padded with zeros, are the amount in nanos.
  const auto count = std::ssize(digits) - std::ssize(fraction) + scale->power_of_ten + 9;
  const auto most = Quantity(INT64_MAX).nanos_;
  Quantity quantity;
  auto& nanos = quantity.nanos_;
  for (int64_t i = 0; i < count && nanos < most; ++i)
    nanos = nanos * 10 + (i < std::ssize(digits) ? digits[i] - '0' : 0);
  nanos += digits.find_first_not_of('0', std::max<int64_t>(count, 0)) != std::string::npos;
  nanos = std::min(nanos, most) * (is_negative ? -1 : 1);
  return quantity;
}

int64_t Quantity::value() const {
  const auto units = (nanos_ + (nanos_ < 0 ? -1 : 1) * (kNanosInUnit - 1)) / kNanosInUnit;
  return static_cast<int64_t>(std::clamp<__int128_t>(units, -INT64_MAX, INT64_MAX));
}

Resources Resources::parse(const Json& object) {
  Resources resources;
  for (const auto& item : object.items()) {
    if (const auto quantity = Quantity::parse(scalar_text(item.value()))) resources[item.key()] = *quantity;
  }
  return resources;
}

std::string scalar_text(const Json& value) {
  return value.is_number() || value.is_boolean() ? to_text(value) : string_at(value, {});
}

}  // namespace davit::k8s
