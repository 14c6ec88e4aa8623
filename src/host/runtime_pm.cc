#include "host/runtime_pm.h"

#include "base/file.h"
#include "host/procfs.h"

namespace davit {
namespace {

std::string power_value(const Gpu& gpu, const char* name, const Settings& settings) {
  return read_value(settings.on_host(concat("sys/bus/pci/devices/", gpu.pci_bus_id, "/power/", name)));
}

bool is_asleep(const Gpu& gpu, const Settings& settings) {
  const auto status = power_value(gpu, "runtime_status", settings);
  return status == "suspended" || status == "suspending";
}

// Distributions set `auto` on servers too, where the driver never suspends a GPU.
bool can_sleep(const Gpu& gpu, const Settings& settings) {
  return is_asleep(gpu, settings) ||
         (power_value(gpu, "control", settings) == "auto" &&
          read_fields(settings.on_host("proc"), concat("gpus/", gpu.pci_bus_id, "/power"))["Runtime D3 status"]
              .starts_with("Enabled"));
}

}  // namespace

bool are_all_asleep(const std::vector<Gpu>& gpus, const Settings& settings) {
  return !gpus.empty() && std::ranges::all_of(gpus, [&](const Gpu& gpu) { return is_asleep(gpu, settings); });
}

bool can_all_sleep(const std::vector<Gpu>& gpus, const Settings& settings) {
  return !gpus.empty() && std::ranges::all_of(gpus, [&](const Gpu& gpu) { return can_sleep(gpu, settings); });
}

}  // namespace davit
