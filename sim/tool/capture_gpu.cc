#include "tool/capture_gpu.h"

namespace davit::sim {
namespace {

void put(Json& object, const char* key, std::optional<int64_t> number) {
  if (number) object[key] = *number;
}

/// The sum of a section's counts of one kind. Before Turing each kind is a section with a total.
std::optional<int64_t> ecc_count(const Element& section, bool is_corrected) {
  auto sum = section[is_corrected ? "single_bit/total" : "double_bit/total"].number();
  for (const auto& part : section.children()) {
    if (!has_substring(part.name(), is_corrected ? "_correctable" : "_uncorrectable")) continue;
    if (const auto count = part.number()) sum = sum.value_or(0) + std::min(*count, INT64_MAX - sum.value_or(0));
  }
  return sum;
}

void add_memory_errors(const Element& gpu, Json& entry) {
  auto& counters = entry["counters"] = Json::object();
  put(counters, "corrected-errors", ecc_count(gpu["ecc_errors/volatile"], true));
  put(counters, "uncorrected-errors", ecc_count(gpu["ecc_errors/volatile"], false));
  put(counters, "lifetime-corrected-errors", ecc_count(gpu["ecc_errors/aggregate"], true));
  put(counters, "lifetime-uncorrected-errors", ecc_count(gpu["ecc_errors/aggregate"], false));
  if (!counters.empty() || gpu["ecc_errors/volatile"].shows("n/a")) entry["ecc"] = !counters.empty();

  const auto rows = gpu["remapped_rows"], pages = gpu["retired_pages"];
  const bool has_rows = !rows["remapped_row_pending"].text().empty();
  const auto single = pages["multiple_single_bit_retirement/retired_count"].number();
  put(counters, "remapped-correctable", has_rows ? rows["remapped_row_corr"].number() : single);
  put(counters, "remapped-uncorrectable",
      (has_rows ? rows["remapped_row_unc"] : pages["double_bit_retirement/retired_count"]).number());
  // A GPU with MIG instances hides its rows.
  const bool has_neither = rows.is_unsupported() && !gpu["mig_devices/mig_device"];
  if (has_rows || single || has_neither) entry["memory-repair"] = has_rows ? "rows" : single ? "pages" : "none";
  put(counters, "pcie-replays", gpu["pci/replay_counter"].number());
}

Json readings_of(const Element& gpu) {
  auto readings = Json::object();
  const auto add = [&](const char* key, std::optional<int64_t> number) {
    readings[key] = number ? Json(*number) : Json("none");
  };
  add("celsius", gpu["temperature/gpu_temp"].number("C"));
  add("memory-celsius", gpu["temperature/memory_temp"].number("C"));
  add("fan-percent", gpu["fan_speed"].number("%"));
  // NVML's figure is the average where the GPU has one.
  const auto power = gpu["gpu_power_readings|power_readings"];
  const auto draw = power["power_draw|average_power_draw"].number("W", 1000);
  add("power-mw", draw ? draw : power["instant_power_draw"].number("W", 1000));
  add("power-limit-mw", power["current_power_limit|enforced_power_limit|power_limit"].number("W", 1000));
  add("performance-state", parse_number<uint8_t>(cut(gpu["performance_state"].text(), "P").second));
  add("sm-mhz", gpu["clocks/sm_clock"].number("MHz"));
  add("max-sm-mhz", gpu["max_clocks/sm_clock"].number("MHz"));
  add("memory-mhz", gpu["clocks/mem_clock"].number("MHz"));
  add("video-mhz", gpu["clocks/video_clock"].number("MHz"));
  // These are hidden in MIG mode, which may be turned off later.
  if (!gpu["mig_mode/current_mig"].is("enabled")) {
    add("gpu-percent", gpu["utilization/gpu_util"].number("%"));
    add("memory-percent", gpu["utilization/memory_util"].number("%"));
    add("encoder-percent", gpu["utilization/encoder_util"].number("%"));
    add("decoder-percent", gpu["utilization/decoder_util"].number("%"));
  }
  const auto throttled = [&](const char* reason) {
    return gpu[concat("clocks_event_reasons_counters/clocks_event_reasons_counters_", reason)].number("us");
  };
  add("power-throttled-us", throttled("sw_power_cap"));
  add("thermal-throttled-us", throttled("sw_therm_slowdown"));
  add("sync-boost-throttled-us", throttled("sync_boost"));
  return readings;
}

void add_pci(const Element& pci, Json& entry) {
  const auto link = pci["pci_gpu_link_info"];
  put(entry, "pcie-lanes", link["link_widths/current_link_width"].number("x"));
  put(entry, "pcie-max-lanes", link["link_widths/max_link_width"].number("x"));
  put(entry, "pcie-generation", link["pcie_gen/max_link_gen"].number());
  const auto base = parse_number<uint8_t>(pci["pci_base_class"].text(), 16);
  const auto sub = parse_number<uint8_t>(pci["pci_sub_class"].text(), 16);
  if (base && sub) entry["pci-class"] = *base << 16 | *sub << 8;
}

void add_modes(const Element& gpu, Json& entry) {
  if (gpu["persistence_mode"].is("disabled")) entry["persistence"] = false;
  const auto mode = gpu["gpu_virtualization_mode/virtualization_mode"];
  if (mode.is("pass-through")) entry["virtualization"] = "pass-through";
  if (mode.is("host vgpu")) entry["virtualization"] = "vgpu-host";
  if (mode.is("vgpu")) {
    entry["virtualization"] = "vgpu";
    entry["licensed"] = !gpu["vgpu_software_licensed_product/license_status"].text().starts_with("Unlicensed");
  }
  if (gpu["compute_mode"].is("exclusive_process")) entry["compute-mode"] = "exclusive-process";
  if (gpu["compute_mode"].is("prohibited")) entry["compute-mode"] = "prohibited";
}

void add_fabric(const Element& fabric, Json& entry) {
  if (fabric["state"].text().empty() || fabric["status"].shows("not supported")) return;
  entry["fabric"] = true;
  put(entry, "clique", fabric["cliqueId"].number());
  const auto cluster = fabric["clusterUuid"].text();
  const bool is_uuid =
      cluster.size() == 36 && cluster.find_first_not_of("0123456789abcdefABCDEF-") == std::string::npos;
  entry["cluster"] = is_uuid ? cluster : std::string(32, '0');
}

}  // namespace

void add_captured_use(const Element& gpu, std::optional<int64_t> instance, int64_t used_mib, Json& entry) {
  // An idle GPU has less in use than this.
  constexpr int64_t kIdleMib = 256;
  std::string user = "nobody";
  for (const auto& process : gpu["processes"].children("process_info")) {
    if (process["gpu_instance_id"].number() != instance || user == "compute") continue;
    user = process["type"].is("g") ? "graphics" : "compute";
  }
  if (user == "nobody" && used_mib >= kIdleMib) {
    user = "compute";
    gpu.note(concat("has ", used_mib,
                    " MiB in use and lists no process, as inside a container; to replay that as a leak, use: davit-sim "
                    "set --gpu N --vacate --leak-mib ",
                    used_mib));
  }
  entry["used-mib"] = used_mib;
  entry["used-by"] = user;
}

Json entry_of_capture(const Element& gpu) {
  const Model model{gpu["product_name"].text(), gpu["product_architecture"].text(),
                    parse_number<unsigned>(gpu["pci/pci_device_id"].text(), 16).value_or(0) >> 16};
  auto entry = Json::object();
  for (const auto& [key, text] : {std::pair("name", printable(model.name)),
                                  {"compute-capability", model.compute_capability()},
                                  {"brand", brand_called(gpu["product_brand"].text())},
                                  {"uuid", gpu["uuid"].text()}}) {
    if (!text.empty()) entry[key] = text;
  }
  if (model.device_id) entry["device-id"] = model.device_id;
  put(entry, "minor", gpu["minor_number"].number());
  const auto memory = gpu["fb_memory_usage"];
  put(entry, "memory-mib", memory["total"].number("MiB"));
  put(entry, "free-mib", memory["free"].number("MiB"));
  if (entry.contains("memory-mib")) entry["reserved-mib"] = memory["reserved"].number("MiB").value_or(0);
  const auto in_instances = add_captured_mig(gpu, model, entry);
  if (const auto used = memory["used"].number("MiB"); used && in_instances == 0) {
    add_captured_use(gpu, std::nullopt, *used, entry);
  } else if (used) {
    entry["used-mib"] = std::max<int64_t>(*used - in_instances, 0);
    entry["used-by"] = "nobody";
  }
  if (entry.contains("free-mib")) entry["free-mib"] = entry["free-mib"].get<int64_t>() + in_instances;
  add_pci(gpu["pci"], entry);
  add_modes(gpu, entry);
  add_fabric(gpu["fabric"], entry);
  add_memory_errors(gpu, entry);
  entry["readings"] = readings_of(gpu);
  entry["faults"] = faults_of_capture(gpu);
  return entry;
}

}  // namespace davit::sim
