#include "tool/profile_board.h"

#include "base/error.h"
#include "host/gpus.h"
#include "tool/faults.h"
#include "tool/profile_values.h"

namespace davit::sim {
namespace {

void apply_readings(const Json& given, Readings& readings) {
  const std::pair<const char*, Reading*> all[] = {{"celsius", &readings.celsius},
                                                  {"memory-celsius", &readings.memory_celsius},
                                                  {"fan-percent", &readings.fan_percent},
                                                  {"power-mw", &readings.power_mw},
                                                  {"power-limit-mw", &readings.power_limit_mw},
                                                  {"performance-state", &readings.performance_state},
                                                  {"sm-mhz", &readings.sm_mhz},
                                                  {"max-sm-mhz", &readings.max_sm_mhz},
                                                  {"memory-mhz", &readings.memory_mhz},
                                                  {"video-mhz", &readings.video_mhz},
                                                  {"gpu-percent", &readings.gpu_percent},
                                                  {"memory-percent", &readings.memory_percent},
                                                  {"encoder-percent", &readings.encoder_percent},
                                                  {"decoder-percent", &readings.decoder_percent},
                                                  {"power-throttled-us", &readings.power_throttled_us},
                                                  {"thermal-throttled-us", &readings.thermal_throttled_us},
                                                  {"sync-boost-throttled-us", &readings.sync_boost_throttled_us}};
  Strings keys;
  for (const auto& [key, reading] : all) {
    keys.emplace_back(key);
    if (!given.contains(key)) continue;
    *reading = given[key] == "none" ? Reading{Reading::kAbsent, 0}
                                    : Reading{Reading::kGiven, static_cast<uint64_t>(number_or(given, key, 0))};
  }
  check_keys(given, keys, "the readings of the profile");
}

void apply_counters(const Json& given, Signals& signals) {
  const std::pair<const char*, uint64_t*> all[] = {
      {"corrected-errors", &signals.symptoms.corrected_errors},
      {"uncorrected-errors", &signals.symptoms.uncorrected_errors},
      {"lifetime-corrected-errors", &signals.lifetime_corrected_errors},
      {"lifetime-uncorrected-errors", &signals.lifetime_uncorrected_errors},
      {"remapped-correctable", &signals.remapped_correctable},
      {"remapped-uncorrectable", &signals.remapped_uncorrectable},
      {"pcie-replays", &signals.symptoms.pcie_replays}};
  Strings keys;
  for (const auto& [key, counter] : all) {
    keys.emplace_back(key);
    *counter = number_or(given, key, static_cast<int64_t>(*counter));
  }
  check_keys(given, keys, "the counters of the profile");
}

void apply_faults(const Json& given, Gpu& gpu) {
  Strings keys;
  Arguments arguments;
  for (const auto& flag : state_fault_flags()) {
    keys.push_back(flag.names);
    const auto& value = at(given, {flag.names});
    if (value.is_null()) continue;
    arguments.add(flag.names, value.is_array()    ? join(strings_at(value, {}), ",")
                              : value.is_string() ? value.get<std::string>()
                                                  : to_text(value));
  }
  check_keys(given, keys, "the faults of the profile");
  set_state_faults(arguments, gpu);
}

void apply_fabric(const Json& entry, Gpu& gpu) {
  const bool is_on_switch = gpu.compute_major >= 9 && gpu.nvlink_count > 0 && gpu.nvlink_peer < 0;
  gpu.board.joins_fabric = is_true_or(entry, "fabric", is_on_switch || gpu.clique != 0 || entry.contains("cluster"));
  const auto digits = entry.contains("cluster") ? join(split(string_at(entry, {"cluster"}), "-"), "")
                                                : (gpu.clique ? "da7170" : "000000") + std::string(26, '0');
  for (size_t i = 0; auto& byte : gpu.board.cluster) {
    const auto value = digits.size() == 32 ? parse_number<unsigned char>(digits.substr(2 * i++, 2), 16) : std::nullopt;
    if (!value) throw BadInput("the profile's cluster is not a UUID", "write its 32 hexadecimal digits");
    byte = *value;
  }
}

void apply_memory(const Json& entry, Gpu& gpu) {
  auto& board = gpu.board;
  board.reserved_bytes = std::min(bytes_or(entry, "reserved-mib", kReservedBytes), gpu.memory_bytes);
  gpu.occupant = occupant_of(entry);
  if (entry.contains("free-mib")) {
    board.rounding_bytes = static_cast<int64_t>(bytes_or(entry, "free-mib", 0) + board.reserved_bytes +
                                                gpu.occupant.bytes - gpu.memory_bytes);
  }
  const bool is_consumer = brand_name(gpu.brand) == "GeForce";
  board.has_ecc = is_true_or(entry, "ecc", !is_consumer);
  const auto usual = is_consumer              ? MemoryRepair::kNone
                     : gpu.compute_major >= 8 ? MemoryRepair::kRows
                                              : MemoryRepair::kPages;
  board.memory_repair = static_cast<MemoryRepair>(
      position_or(entry, "memory-repair", {"none", "rows", "pages"}, static_cast<size_t>(usual)));
}

}  // namespace

Occupant occupant_of(const Json& entry) {
  const auto bytes = bytes_or(entry, "used-mib", 0);
  return {static_cast<Occupant::Kind>(position_or(entry, "used-by", {"nobody", "compute", "graphics"}, bytes > 0)),
          bytes};
}

void apply_board(const Json& entry, Gpu& gpu) {
  auto& board = gpu.board;
  board.pcie_max_lanes = number_or(entry, "pcie-max-lanes", 16);
  board.pcie_lanes = number_or(entry, "pcie-lanes", board.pcie_max_lanes);
  board.slot_lanes = number_or(entry, "slot-lanes", 0);
  board.pcie_generation = number_or(entry, "pcie-generation",
                                    gpu.compute_major >= 9   ? 5
                                    : gpu.compute_major == 8 ? 4
                                                             : 3);
  board.pci_class = number_or(entry, "pci-class", 0);
  board.virtualization = position_or(entry, "virtualization", {"none", "pass-through", "vgpu", "vgpu-host"}, 0);
  if (at(entry, {"virtualization"}) == "vgpu") {
    gpu.licence = is_true_or(entry, "licensed", true) ? Licence::kHeld : Licence::kMissing;
    board.virtualization = 0;
  }
  board.is_persistent = is_true_or(entry, "persistence", true);
  board.can_sleep = is_true_or(entry, "runtime-pm", false);
  gpu.compute_mode =
      position_or(entry, "compute-mode", {"default", "exclusive-thread", "prohibited", "exclusive-process"}, 0);
  apply_memory(entry, gpu);
  apply_fabric(entry, gpu);
  if (entry.contains("readings")) apply_readings(entry["readings"], board.readings);
  if (entry.contains("faults")) apply_faults(entry["faults"], gpu);
  if (entry.contains("counters")) apply_counters(entry["counters"], gpu.signals);
}

}  // namespace davit::sim
