#pragma once

// dcgm-exporter's fields, and the CSV file that chooses among them.

#include "base/text.h"

namespace davit {

struct DcgmField {
  enum class Source {
    kCard,    ///< a reading of the GPU, which each of its MIG instances repeats
    kDevice,  ///< a reading of the GPU or of the instance
    kXid,
    kLicence,
    kCount,
    kRecentXids,
    kRecentClockEvents,
    kHealth,
    kPeers,
    kText,  ///< which can only be a label
  };
  std::string_view name;
  std::string_view type;
  bool is_default;
  Source source;
  const char* reading;
  double unit;  ///< what the reading is divided by
  bool is_whole;
  std::string_view help;
  bool is_extra = false;  ///< the driver is asked for it only if it is chosen
};

struct Counter {
  const DcgmField* field;
  std::string name;  ///< the field's, or the one that dcgm-exporter 1 had for it
  std::string type;  ///< gauge, counter, untyped or label
  std::string help;
};

struct Counters {
  std::vector<Counter> chosen;
  Strings warnings;  ///< of fields that only DCGM has

  bool needs_extras() const {
    return std::ranges::any_of(chosen, [](const Counter& counter) { return counter.field->is_extra; });
  }
};

/// Those that dcgm-exporter 4.8 has by default.
Counters default_counters();

constexpr size_t kMaxCountersBytes = 256 << 10;

/// Lines of `FIELD, TYPE, HELP`. A wrong one is BadInput, with `source` and its number.
Counters parse_counters(std::string_view text, std::string_view source);

}  // namespace davit
