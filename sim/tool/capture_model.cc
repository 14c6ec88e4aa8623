#include "tool/capture_model.h"

#include "host/gpus.h"

namespace davit::sim {
namespace {

/// The usual compute capability of each architecture, and its PCI device ids.
constexpr struct {
  std::string_view name, capability;
  unsigned first_id, last_id;
} kArchitectures[] = {{"kepler", "3.5", 0x0fc0, 0x12ff},       {"maxwell", "5.2", 0x1340, 0x17ff},
                      {"pascal", "6.1", 0x1b00, 0x1d7f},       {"volta", "7.0", 0x1d80, 0x1dff},
                      {"turing", "7.5", 0x1e00, 0x1fff},       {"turing", "7.5", 0x2180, 0x21ff},
                      {"hopper", "9.0", 0x2300, 0x237f},       {"ampere", "8.6", 0x2080, 0x25ff},
                      {"ada lovelace", "8.9", 0x2680, 0x28ff}, {"blackwell", "12.0", 0x2900, 0x31ff}};

/// The chips that differ from their architecture's usual one, by a word of the product's name or by device id.
constexpr struct {
  std::string_view capability, words;
  unsigned first_id = 1, last_id = 0;
} kExceptions[] = {{"3.7", "k80"},
                   {"5.0", "m10", 0x1340, 0x13bf},
                   {"6.0", "p100 gp100", 0x15f0, 0x15ff},
                   {"8.0", "a100 a100x a800 a30 a30x", 0x2080, 0x20ff},
                   {"8.7", "orin"},
                   {"10.3", "b300 gb300", 0x3180, 0x31ff},
                   {"10.0", "b100 b200 gb200", 0x2900, 0x297f},
                   {"11.0", "thor"},
                   {"12.1", "gb10"}};

bool has_word(const std::string& name, std::string_view words) {
  const auto own = split(lower(name), " -_");
  return std::ranges::any_of(split(words, " "), [&](const auto& word) { return contains(own, word); });
}

}  // namespace

std::string Model::compute_capability() const {
  const auto has_id = [&](const auto& row) { return device_id >= row.first_id && device_id <= row.last_id; };
  for (const auto& row : kExceptions) {
    if (has_word(name, row.words)) return std::string(row.capability);
  }
  if (const auto* row = std::ranges::find_if(kExceptions, has_id); row != std::end(kExceptions))
    return std::string(row->capability);
  const auto* row = std::ranges::find_if(kArchitectures, [&](auto& one) { return one.name == lower(architecture); });
  if (row == std::end(kArchitectures)) row = std::ranges::find_if(kArchitectures, has_id);
  return row == std::end(kArchitectures) ? "" : std::string(row->capability);
}

unsigned Model::mig_slices() const { return has_word(name, "a30 a30x") || compute_capability() == "12.0" ? 4 : 7; }

std::string brand_called(std::string_view printed) {
  constexpr std::pair<std::string_view, std::string_view> kVirtual[] = {
      {"applications", "VApps"}, {"pc", "VPC"}, {"compute", "VCS"}, {"workstation", "VWS"}, {"gaming", "CloudGaming"}};
  for (const auto& [word, brand] : kVirtual) {
    if (has_word(std::string(printed), word)) return std::string(brand);
  }
  for (int number = 0; number <= 16; ++number) {
    if (lower(brand_name(number)) == lower(join(split(printed, " "), ""))) return std::string(brand_name(number));
  }
  return {};
}

}  // namespace davit::sim
