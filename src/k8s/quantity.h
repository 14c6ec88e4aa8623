#pragma once

#include <map>

#include "base/json.h"

namespace davit::k8s {

/// An amount of a resource, such as 500m, 1k, 1.5Gi or 12e6. As in Kubernetes it is exact to nine decimals, and finer
/// digits round away from zero. Amounts beyond the range of int64_t are cut to it.
class Quantity {
 public:
  Quantity() = default;
  explicit Quantity(int64_t units) : nanos_(__int128_t{units} * kNanosInUnit) {}

  /// Nothing for text that is no quantity.
  static std::optional<Quantity> parse(std::string_view text);

  /// In whole units, rounded away from zero.
  int64_t value() const;
  double to_double() const { return static_cast<double>(nanos_) / kNanosInUnit; }
  bool is_whole() const { return nanos_ % kNanosInUnit == 0; }

  Quantity& operator+=(Quantity other) {
    nanos_ += other.nanos_;
    return *this;
  }
  auto operator<=>(const Quantity&) const = default;

 private:
  static constexpr int kNanosInUnit = 1'000'000'000;
  __int128_t nanos_ = 0;
};

/// Amounts by resource name: limits, requests, or a node's capacity.
struct Resources : std::map<std::string, Quantity> {
  /// Leaves out members that are no quantities.
  static Resources parse(const Json& object);

  /// Zero for a resource that is absent.
  Quantity of(const std::string& name) const { return contains(name) ? at(name) : Quantity(); }
};

/// A string as it is, and a number or boolean as written: YAML leaves `gpu: 2` and `zone: 1` unquoted.
std::string scalar_text(const Json& value);

}  // namespace davit::k8s
