// The faults in a capture, by the names that `davit-sim set` has for them.

#include "tool/capture_gpu.h"

namespace davit::sim {
namespace {

/// Collects the names of what a capture shows, as one list of `faults`.
class FaultList {
 public:
  FaultList(Json& faults, const char* key) : faults_(faults), key_(key) {}
  FaultList& add(const char* name, bool is_there) {
    if (is_there) faults_[key_].push_back(name);
    return *this;
  }

 private:
  Json& faults_;
  const char* key_;
};

/// nvidia-smi prints a query's error in place of its answer.
void add_failing_queries(const Element& gpu, Json& faults) {
  constexpr std::pair<const char*, const char*> kSections[] = {
      {"memory", "fb_memory_usage"},
      {"utilization", "utilization"},
      {"ecc", "ecc_errors"},
      {"rows", "remapped_rows"},
      {"rows", "retired_pages"},
      {"temperature", "temperature/gpu_temp"},
      {"power", "gpu_power_readings|power_readings"},
      {"clocks", "clocks"},
      {"fabric", "fabric/state"},
      {"fan", "fan_speed"},
      {"state", "performance_state"},
      {"state", "clocks_event_reasons|clocks_throttle_reasons"},
      {"pcie", "pci/pci_gpu_link_info"},
      {"processes", "processes"}};
  for (const auto& [error, text] : {std::pair("lost", "gpu is lost"),
                                    {"reset-required", "gpu requires reset"},
                                    {"unknown-error", "unknown error"}}) {
    Strings failing;
    for (const auto& [group, section] : kSections) {
      if (gpu[section].shows(text)) add_once(failing, group);
    }
    // Only an unknown error may be a quirk of one query that the simulator lacks.
    if (failing.empty() && gpu.shows(text) && error != std::string_view("unknown-error")) failing = {"all"};
    if (failing.empty()) continue;
    faults["failing"] = failing;
    faults["failing-with"] = error;
    return;
  }
}

void add_throttling(const Element& gpu, Json& faults) {
  const auto reasons = gpu["clocks_event_reasons|clocks_throttle_reasons"];
  FaultList list(faults, "throttle");
  for (const auto& [name, reason] : {std::pair("idle", "gpu_idle"),
                                     {"application-clocks", "applications_clocks_setting"},
                                     {"power-cap", "sw_power_cap"},
                                     {"slowdown", "hw_slowdown"},
                                     {"thermal", "hw_thermal_slowdown"},
                                     {"power-brake", "hw_power_brake_slowdown"},
                                     {"sync-boost", "sync_boost"},
                                     {"software-thermal", "sw_thermal_slowdown"},
                                     {"display-clocks", "display_clocks_setting"}})
    list.add(name, reasons[concat("clocks_event_reason_", reason, "|clocks_throttle_reason_", reason)].is("active"));
}

void add_recovery(const Element& gpu, Json& faults) {
  // Before driver 570 there are two flags in place of the action.
  if (gpu["gpu_reset_status/drain_and_reset_recommended"].is("yes")) faults["recovery"] = "drain-and-reset";
  if (gpu["gpu_reset_status/reset_required"].is("yes")) faults["recovery"] = "reset";
  const auto action = lower(gpu["gpu_recovery_action"].text());
  if (action.empty() || action == "none") return;
  const auto says = [&](const char* word) { return has_substring(action, word); };
  if (says("reboot") || says("reset") || says("p2p") || says("imex")) {
    faults["recovery"] = says("reboot")   ? "reboot"
                         : says("imex")   ? "imex"
                         : !says("reset") ? "drain-p2p"
                         : says("drain")  ? "drain-and-reset"
                                          : "reset";
  } else {
    gpu.note(concat("has the unknown recovery action ", quote(action), ", which is not replayed"));
  }
}

void add_fabric_faults(const Element& fabric, Json& faults) {
  const auto health = fabric["health"];
  const auto is_other_than = [](const Element& element, const char* word) {
    return !element.text().empty() && !element.is(word);
  };
  const bool has_failed = is_other_than(fabric["status"], "success") || fabric["status"].shows("unknown error");
  FaultList(faults, "fabric")
      .add("not-started", fabric["state"].is("not started"))
      .add("in-progress", fabric["state"].is("in progress"))
      .add("failed", fabric["state"].is("completed") && has_failed)
      .add("unhealthy", health["summary"].is("unhealthy"))
      .add("limited", lower(health["summary"].text()).starts_with("limited"))
      .add("low-bandwidth", health["bandwidth"].is("degraded"))
      .add("route-recovery", health["route_recovery_in_progress"].is("true"))
      .add("route-unhealthy", health["route_unhealthy"].is("true"))
      .add("timeout-recovery", health["access_timeout_recovery"].is("true"))
      .add("misconfigured", is_other_than(health["incorrect_configuration"], "none"));
}

}  // namespace

Json faults_of_capture(const Element& gpu) {
  auto faults = Json::object();
  if (gpu["uuid"].shows("gpu is lost")) faults["fault"] = "lost";
  add_failing_queries(gpu, faults);
  add_throttling(gpu, faults);
  add_recovery(gpu, faults);
  add_fabric_faults(gpu["fabric"], faults);
  const auto rows = gpu["remapped_rows"], pages = gpu["retired_pages"], ecc = gpu["ecc_errors"];
  FaultList(faults, "remap")
      .add("pending", rows["remapped_row_pending"].is("yes") || pages["pending_retirement"].is("yes") ||
                          pages["pending_blacklist"].is("yes"))
      .add("failed", rows["remapped_row_failure"].is("yes"));
  FaultList(faults, "wear")
      .add("channel-repair", ecc["channel_repair_pending"].is("yes"))
      .add("tpc-repair", ecc["tpc_repair_pending"].is("yes"))
      .add("sram-threshold", ecc["aggregate/sram_threshold_exceeded"].is("yes"))
      .add("unrepairable", ecc["unrepairable_memory"].is("yes"));
  return faults;
}

}  // namespace davit::sim
