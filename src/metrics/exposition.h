#pragma once

#include "base/text.h"

namespace davit {

/// `,name="value"`, or nothing for an empty value. Labels are put together by joining these.
std::string metric_label(std::string_view name, std::string_view value);

/// Writes Prometheus's text format. A family with no sample leaves no trace.
class Exposition {
 public:
  /// The texts must last until the next family.
  void family(std::string_view name, std::string_view type, std::string_view help);
  void gauge(std::string_view name, std::string_view help) { family(name, "gauge", help); }
  void counter(std::string_view name, std::string_view help) { family(name, "counter", help); }

  /// Nothing if there is no value. `suffix` is for a histogram's parts.
  void add(std::string_view labels, std::optional<double> value, std::string_view suffix = {});

  std::string take() { return std::move(text_); }

 private:
  std::string text_;
  std::string_view name_, type_, help_;
  bool is_announced_ = false;
};

}  // namespace davit
