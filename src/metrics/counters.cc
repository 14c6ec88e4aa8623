#include "metrics/counters.h"

#include "base/error.h"

namespace davit {
namespace {

using Source = DcgmField::Source;
constexpr bool kOn = true, kOff = false;
constexpr double kMebi = 1 << 20;

constexpr DcgmField card_gauge(std::string_view name, bool on, const char* reading, std::string_view help) {
  return {name, "gauge", on, Source::kCard, reading, 1, true, help};
}
constexpr DcgmField card_counter(std::string_view name, bool on, const char* reading, std::string_view help) {
  return {name, "counter", on, Source::kCard, reading, 1, true, help};
}
constexpr DcgmField in_watts(std::string_view name, bool on, const char* reading, std::string_view help) {
  return {name, "gauge", on, Source::kCard, reading, 1000, false, help};
}
constexpr DcgmField in_mib(std::string_view name, bool on, const char* reading, std::string_view help) {
  return {name, "gauge", on, Source::kDevice, reading, kMebi, true, help};
}
constexpr DcgmField as_ratio(std::string_view name, bool on, const char* reading, std::string_view help) {
  return {name, "gauge", on, Source::kDevice, reading, 100, false, help};
}
constexpr DcgmField as_rate(std::string_view name, bool on, const char* reading, std::string_view help) {
  return {name, "gauge", on, Source::kDevice, reading, 1 / kMebi, true, help};
}
constexpr DcgmField as_label(std::string_view name, bool on, const char* fact) {
  return {name, "label", on, Source::kText, fact, 1, false, {}};
}

constexpr DcgmField extra(DcgmField field) {
  field.is_extra = true;
  return field;
}

constexpr DcgmField derived(std::string_view name, Source source, std::string_view help) {
  return {name, "gauge", kOff, source, "", 1, true, help};
}

// clang-format off
constexpr DcgmField kDcgmFields[] = {
    card_gauge("DCGM_FI_DEV_SM_CLOCK", kOn, "sm_mhz", "Clock of the multiprocessors, in MHz."),
    card_gauge("DCGM_FI_DEV_MEM_CLOCK", kOn, "memory_mhz", "Clock of the memory, in MHz."),
    card_gauge("DCGM_FI_DEV_VIDEO_CLOCK", kOff, "video_mhz", "Clock of the video engines, in MHz."),
    card_gauge("DCGM_FI_DEV_MEMORY_TEMP", kOn, "memory_celsius", "Heat of the memory, in degrees Celsius."),
    card_gauge("DCGM_FI_DEV_GPU_TEMP", kOn, "celsius", "Heat of the die, in degrees Celsius."),
    card_gauge("DCGM_FI_DEV_FAN_SPEED", kOff, "fan_percent", "Fan speed, in percent."),
    card_gauge("DCGM_FI_DEV_PSTATE", kOff, "performance_state", "Performance state; 0 is the fastest."),
    in_watts("DCGM_FI_DEV_POWER_USAGE", kOn, "power_mw", "Power that the card takes, in watts."),
    in_watts("DCGM_FI_DEV_ENFORCED_POWER_LIMIT", kOff, "power_limit_mw", "Power that the card may take, in watts."),
    card_counter("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", kOn, "energy_mj", "Millijoules since the driver was loaded."),
    card_counter("DCGM_FI_DEV_PCIE_REPLAY_COUNTER", kOn, "pcie_replays", "PCIe packets that were sent again."),
    card_gauge("DCGM_FI_DEV_GPU_UTIL", kOn, "gpu_percent", "Percent of the time in which a kernel ran."),
    card_gauge("DCGM_FI_DEV_MEM_COPY_UTIL", kOn, "memory_percent", "Percent of the time in which memory was accessed."),
    card_gauge("DCGM_FI_DEV_ENC_UTIL", kOn, "encoder_percent", "Load of the video encoder, in percent."),
    card_gauge("DCGM_FI_DEV_DEC_UTIL", kOn, "decoder_percent", "Load of the video decoder, in percent."),
    {"DCGM_FI_DEV_XID_ERRORS", "gauge", kOn, Source::kXid, "", 1, true, "The latest Xid; 0 if there has been none."},
    card_counter("DCGM_FI_DEV_POWER_VIOLATION", kOff, "power_throttled_ns", "Nanoseconds slowed by the power limit."),
    card_counter("DCGM_FI_DEV_THERMAL_VIOLATION", kOff, "thermal_throttled_ns", "Nanoseconds slowed by heat."),
    card_counter("DCGM_FI_DEV_SYNC_BOOST_VIOLATION", kOff, "sync_boost_throttled_ns", "Nanoseconds slowed by peers."),
    card_counter("DCGM_FI_DEV_BOARD_LIMIT_VIOLATION", kOff, "board_throttled_ns", "Nanoseconds slowed by the board."),
    card_counter("DCGM_FI_DEV_LOW_UTIL_VIOLATION", kOff, "low_use_throttled_ns", "Nanoseconds slowed by low use."),
    card_counter("DCGM_FI_DEV_RELIABILITY_VIOLATION", kOff, "reliability_throttled_ns", "Nanoseconds slowed for wear."),
    in_mib("DCGM_FI_DEV_FB_TOTAL", kOff, "memory_total_bytes", "MiB of GPU memory in all."),
    in_mib("DCGM_FI_DEV_FB_FREE", kOn, "memory_free_bytes", "MiB of GPU memory that are free."),
    in_mib("DCGM_FI_DEV_FB_USED", kOn, "memory_used_bytes", "MiB of GPU memory that are in use."),
    in_mib("DCGM_FI_DEV_FB_RESERVED", kOn, "memory_reserved_bytes", "MiB of GPU memory that the driver keeps."),
    card_counter("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", kOff, "ecc_single_volatile", "Corrected errors since the reset."),
    card_counter("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", kOff, "ecc_double_volatile", "Uncorrected errors since the reset."),
    card_counter("DCGM_FI_DEV_ECC_SBE_AGG_TOTAL", kOff, "ecc_single_lifetime", "Corrected errors ever."),
    card_counter("DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", kOff, "ecc_double_lifetime", "Uncorrected errors ever."),
    card_counter("DCGM_FI_DEV_RETIRED_SBE", kOff, "retired_single", "Pages retired for corrected errors."),
    card_counter("DCGM_FI_DEV_RETIRED_DBE", kOff, "retired_double", "Pages retired for uncorrected errors."),
    card_counter("DCGM_FI_DEV_RETIRED_PENDING", kOff, "retired_pending", "1 if pages wait to be retired."),
    // DCGM gives a rate here, which its exporter calls a counter.
    {"DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "counter", kOn, Source::kCard, "nvlink_kibps", 1000, true,
     "NVLink data in both directions, in thousands of KiB a second. Despite its type it is a rate."},
    {"DCGM_FI_DEV_VGPU_LICENSE_STATUS", "gauge", kOn, Source::kLicence, "", 1, true, "1 if the vGPU has a licence."},
    card_counter("DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", kOn, "remapped_uncorrectable", "Rows replaced for uncorrected errors."),
    card_counter("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", kOn, "remapped_correctable", "Rows replaced for corrected errors."),
    card_gauge("DCGM_FI_DEV_ROW_REMAP_FAILURE", kOn, "remapped_failed", "1 if a row could not be replaced."),
    card_gauge("DCGM_FI_DEV_ROW_REMAP_PENDING", kOff, "remapped_pending", "1 if a row waits for a reset to be replaced."),
    card_gauge("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", kOff, "throttle_reasons", "Why the clocks are low, as NVML's bits."),
    card_gauge("DCGM_FI_DEV_CLOCK_THROTTLE_REASONS", kOff, "throttle_reasons", "Why the clocks are low, as NVML's bits."),
    extra(card_gauge("DCGM_FI_DEV_APP_SM_CLOCK", kOff, "application_sm_mhz", "Clock chosen for the multiprocessors, in MHz.")),
    extra(card_gauge("DCGM_FI_DEV_APP_MEM_CLOCK", kOff, "application_memory_mhz", "Clock chosen for the memory, in MHz.")),
    extra(card_counter("DCGM_FI_DEV_PCIE_TX_THROUGHPUT", kOff, "pcie_sent_kbps", "KB a second sent over PCIe.")),
    extra(card_counter("DCGM_FI_DEV_PCIE_RX_THROUGHPUT", kOff, "pcie_received_kbps", "KB a second received over PCIe.")),
    extra(card_counter("DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", kOff, "nvlink_flit_errors", "NVLink flow-control errors.")),
    extra(card_counter("DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL", kOff, "nvlink_data_errors", "NVLink data errors.")),
    extra(card_counter("DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", kOff, "nvlink_replays", "NVLink packets that were sent again.")),
    extra(card_counter("DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", kOff, "nvlink_recoveries", "Times that an NVLink was trained again.")),
    extra({"DCGM_FI_DEV_NVLINK_BANDWIDTH_L0", "counter", kOff, Source::kCard, "first_nvlink_kibps", 1000, true,
           "Data on the first NVLink, in thousands of KiB a second. Despite its type it is a rate."}),
    derived("DCGM_FI_DEV_COUNT", Source::kCount, "GPUs of the node."),
    derived("DCGM_EXP_XID_ERRORS_COUNT", Source::kRecentXids, "Xids within the window."),
    derived("DCGM_EXP_CLOCK_EVENTS_COUNT", Source::kRecentClockEvents, "Half minutes within the window in which a clock was held low."),
    derived("DCGM_EXP_GPU_HEALTH_STATUS", Source::kHealth, "0 if the part is well, 10 if it is degraded, 20 if the GPU is out."),
    derived("DCGM_EXP_P2P_STATUS", Source::kPeers, "0 if NVLink leads to the peer, else 5."),
    extra(as_label("DCGM_FI_NVML_VERSION", kOff, "nvml")),
    extra(as_label("DCGM_FI_DEV_SERIAL", kOff, "serial")),
    extra(as_label("DCGM_FI_DEV_VBIOS_VERSION", kOff, "vbios")),
    extra(as_label("DCGM_FI_DEV_INFOROM_IMAGE_VER", kOff, "inforom")),
    extra(as_label("DCGM_FI_DEV_OEM_INFOROM_VER", kOff, "oem_inforom")),
    extra(as_label("DCGM_FI_DEV_ECC_INFOROM_VER", kOff, "ecc_inforom")),
    extra(as_label("DCGM_FI_DEV_POWER_INFOROM_VER", kOff, "power_inforom")),
    as_label("DCGM_FI_DRIVER_VERSION", kOn, "driver"),
    as_label("DCGM_FI_DEV_NAME", kOff, "name"),
    as_label("DCGM_FI_DEV_BRAND", kOff, "brand"),
    as_label("DCGM_FI_DEV_MINOR_NUMBER", kOff, "minor"),
    as_ratio("DCGM_FI_PROF_GR_ENGINE_ACTIVE", kOn, "engine_percent", "Part of the time in which the engine worked."),
    as_ratio("DCGM_FI_PROF_SM_ACTIVE", kOff, "sm_percent", "Part of the multiprocessors that worked."),
    as_ratio("DCGM_FI_PROF_SM_OCCUPANCY", kOff, "occupancy_percent", "Part of the possible warps that were resident."),
    as_ratio("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", kOn, "tensor_percent", "Part of the time in which tensor cores worked."),
    as_ratio("DCGM_FI_PROF_DRAM_ACTIVE", kOn, "dram_percent", "Part of the memory's bandwidth that was used."),
    as_ratio("DCGM_FI_PROF_PIPE_FP64_ACTIVE", kOff, "fp64_percent", "Part of the time spent on FP64."),
    as_ratio("DCGM_FI_PROF_PIPE_FP32_ACTIVE", kOff, "fp32_percent", "Part of the time spent on FP32."),
    as_ratio("DCGM_FI_PROF_PIPE_FP16_ACTIVE", kOff, "fp16_percent", "Part of the time spent on FP16."),
    as_rate("DCGM_FI_PROF_PCIE_TX_BYTES", kOn, "pcie_sent_mibps", "Bytes a second sent over PCIe."),
    as_rate("DCGM_FI_PROF_PCIE_RX_BYTES", kOn, "pcie_received_mibps", "Bytes a second received over PCIe."),
    as_rate("DCGM_FI_PROF_NVLINK_TX_BYTES", kOff, "nvlink_sent_mibps", "Bytes a second sent over NVLink."),
    as_rate("DCGM_FI_PROF_NVLINK_RX_BYTES", kOff, "nvlink_received_mibps", "Bytes a second received over NVLink."),
};
// clang-format on

/// The names of dcgm-exporter 1, after `dcgm_`, that are not just today's in lower case after `DCGM_FI_DEV_`.
constexpr std::pair<std::string_view, std::string_view> kOldNames[] = {
    {"memory_clock", "mem_clock"},
    {"gpu_utilization", "gpu_util"},
    {"mem_copy_utilization", "mem_copy_util"},
    {"enc_utilization", "enc_util"},
    {"dec_utilization", "dec_util"},
    {"ecc_sbe_volatile_total", "ecc_sbe_vol_total"},
    {"ecc_dbe_volatile_total", "ecc_dbe_vol_total"},
    {"ecc_sbe_aggregate_total", "ecc_sbe_agg_total"},
    {"ecc_dbe_aggregate_total", "ecc_dbe_agg_total"},
    {"retired_pages_sbe", "retired_sbe"},
    {"retired_pages_dbe", "retired_dbe"},
    {"retired_pages_pending", "retired_pending"},
    {"nvlink_flit_crc_error_count_total", "nvlink_crc_flit_error_count_total"},
    {"nvlink_data_crc_error_count_total", "nvlink_crc_data_error_count_total"}};

/// The field that a CSV's word means, if any, and the name under which it is then served.
std::pair<const DcgmField*, std::string> find_field(const std::string& word) {
  auto wanted = lower(word);
  const bool is_old =
      wanted.starts_with("dcgm_") && !wanted.starts_with("dcgm_fi_") && !wanted.starts_with("dcgm_exp_");
  if (is_old) {
    const auto* renamed = std::ranges::find(kOldNames, wanted.substr(5), [](const auto& pair) { return pair.first; });
    wanted = concat("dcgm_fi_dev_", renamed == std::end(kOldNames) ? wanted.substr(5) : std::string(renamed->second));
  }
  const auto* field = std::ranges::find(kDcgmFields, wanted, [](const DcgmField& one) { return lower(one.name); });
  if (field == std::end(kDcgmFields)) return {};
  return {field, is_old || word.starts_with("dcgm_fi_prof_") ? lower(word) : std::string(field->name)};
}

std::string unquoted(std::string_view cell) {
  cell = trim(cell);
  if (cell.size() < 2 || cell.front() != '"' || cell.back() != '"') return std::string(cell);
  std::string text;
  for (size_t i = 1; i + 1 < cell.size(); i += cell.substr(i, 2) == R"("")" ? 2 : 1) text += cell[i];
  return std::string(trim(text));
}

/// Takes the first cell off `line`. Spreadsheets also part cells with semicolons and tabs.
std::string next_cell(std::string_view& line) {
  auto end = std::min(line.find_first_of(",;\t"), line.size());
  auto cell = unquoted(line.substr(0, end));
  if (const auto after = line.find_first_not_of(" \t", end); after != line.npos && line[after] == ',') end = after;
  line = trim(line.substr(std::min(end + 1, line.size())));
  return cell;
}

std::string suggest_field(std::string_view name) {
  // The names are long and alike, so one of another length is another field.
  Strings names;
  for (const auto& field : kDcgmFields) {
    const std::string_view other = field.name;
    if (other.size() <= name.size() + 2 && name.size() <= other.size() + 2) names.emplace_back(other);
  }
  return suggest(name, names);
}

}  // namespace

Counters default_counters() {
  Counters counters;
  for (const auto& field : kDcgmFields) {
    if (field.is_default)
      counters.chosen.push_back({&field, std::string(field.name), std::string(field.type), std::string(field.help)});
  }
  return counters;
}

Counters parse_counters(std::string_view text, std::string_view source) {
  if (text.size() > kMaxCountersBytes)
    throw BadInput(concat(source, " is over 256 KiB"), "list only the fields that you need");
  text = without_bom(text, source);
  Counters counters;
  Strings lacking;
  for (int number = 1; !text.empty(); ++number) {
    const auto end = std::min(text.find_first_of("\r\n"), text.size());
    auto line = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + (text.substr(end, 2) == "\r\n" ? 2 : 1), text.size()));
    if (line.starts_with('#') || line.starts_with("\"#") || line.find_first_not_of(",;\t\" ") == line.npos) continue;

    const auto name = next_cell(line);
    auto type = lower(next_cell(line));
    const auto place = concat(source, ":", number, ": ");
    const auto [field, served_as] = find_field(name);
    const bool is_known = field != nullptr;
    if (!is_known && !lower(name).starts_with("dcgm_")) {
      if (counters.chosen.empty() && has_substring(lower(name), "field")) continue;  // a heading
      throw BadInput(concat(place, quote(name), " is not a DCGM field"),
                     "write lines such as: DCGM_FI_DEV_GPU_TEMP, gauge, Heat; and # before a comment");
    }
    if (is_known && type.empty()) type = field->type;
    if (type == "histogram" || type == "summary") type = "untyped";  // a single value is neither
    if (!contains(Strings{"gauge", "counter", "untyped", "label"}, type)) {
      throw BadInput(concat(place, quote(type), " is not a type of metric"),
                     "use gauge, counter or label, after a comma");
    }
    if (!is_known) {
      const auto hint = lacking.size() < 20 ? suggest_field(name) : "";
      lacking.push_back(hint.empty() ? printable(name.substr(0, 80)) : concat(printable(name), " (", hint, ")"));
    } else if (field->source == Source::kText && type != "label") {
      throw BadInput(concat(place, field->name, " is no measurement"), "give it the type label");
    } else if (field->name.starts_with("DCGM_EXP_") && type == "label") {
      throw BadInput(concat(place, field->name, " has several series, so it cannot be a label"),
                     "give it the type gauge");
    } else if (std::ranges::count(counters.chosen, served_as, &Counter::name) == 0) {
      const auto help = unquoted(line.substr(0, line.find_last_not_of(",;\t ") + 1));
      counters.chosen.push_back({field, served_as, type, help.empty() ? std::string(field->help) : help});
    }
  }
  if (lacking.empty() && counters.chosen.empty()) counters.warnings.push_back(concat(source, " lists no field"));
  if (lacking.empty()) return counters;
  const auto count = lacking.size();
  lacking.resize(std::min<size_t>(count, 20));
  counters.warnings.push_back(concat(source, ": left out, as davit has no such field: ", join(lacking, ", "),
                                     count > lacking.size() ? concat(" and ", count - lacking.size(), " more") : ""));
  return counters;
}

}  // namespace davit
