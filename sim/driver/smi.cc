// nvidia-smi, as far as -L, -q -x, --query-gpu, --gpu-reset and compute-policy go. NVIDIA's own needs a private
// interface of NVML's.

#include "driver/smi.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

using namespace davit::nvml;

extern "C" Status davit_sim_set_time_slice(Device, unsigned);
extern "C" Status davit_sim_reset(Device);
extern "C" bool davit_sim_resets_with(Device, Device);

namespace {

/// Returns false for a field that it does not know.
bool print_gpu_field(std::string_view field, unsigned index, Device gpu) {
  char text[kTextSize] = "[N/A]";
  if (field == "index") {
    std::snprintf(text, sizeof text, "%u", index);
  } else if (field == "uuid") {
    nvmlDeviceGetUUID(gpu, text, sizeof text);
  } else if (field == "name") {
    nvmlDeviceGetName(gpu, text, sizeof text);
  } else if (field == "driver_version") {
    nvmlSystemGetDriverVersion(text, sizeof text);
  } else if (field == "pci.bus_id") {
    if (PciInfo pci{}; nvmlDeviceGetPciInfo_v3(gpu, &pci) == kSuccess)
      std::snprintf(text, sizeof text, "%s", pci.bus_id);
  } else if (field == "memory.total" || field == "memory.used") {
    if (MemoryV2 memory; nvmlDeviceGetMemoryInfo_v2(gpu, &memory) == kSuccess)
      std::snprintf(text, sizeof text, "%llu", (field == "memory.used" ? memory.used : memory.total) >> 20);
  } else if (field == "compute_cap") {
    if (int major = 0, minor = 0; nvmlDeviceGetCudaComputeCapability(gpu, &major, &minor) == kSuccess)
      std::snprintf(text, sizeof text, "%d.%d", major, minor);
  } else {
    return false;
  }
  std::fputs(text, stdout);
  return true;
}

/// Always as with --format=csv,noheader,nounits.
int query_gpus(const char* fields, unsigned count) {
  for (unsigned index = 0; index < count; ++index) {
    Device gpu = nullptr;
    nvmlDeviceGetHandleByIndex_v2(index, &gpu);
    for (const char* field = fields; *field;) {
      const auto length = std::strcspn(field, ",");
      if (!print_gpu_field({field, length}, index, gpu)) {
        std::printf("Field \"%.*s\" is not a valid field to query.\n", static_cast<int>(length), field);
        return kInvalidArgument;
      }
      field += length + (field[length] == ',');
      std::fputs(*field ? ", " : "\n", stdout);
    }
  }
  return count == 0 ? kNotFound : 0;
}

/// By its UUID, its address or its index.
Status find_gpu(const char* name, Device* gpu) {
  return name[0] == 'G'           ? nvmlDeviceGetHandleByUUID(name, gpu)
         : std::strchr(name, ':') ? nvmlDeviceGetHandleByPciBusId_v2(name, gpu)
                                  : nvmlDeviceGetHandleByIndex_v2(std::strtoul(name, nullptr, 10), gpu);
}

/// compute-policy -i GPU --set-timeslice N
int set_time_slice(const char* name, const char* number) {
  Device gpu = nullptr;
  auto status = find_gpu(name, &gpu);
  if (status == kSuccess) status = davit_sim_set_time_slice(gpu, *number - '0');
  std::printf("Set timeslice policy for %s: %s\n", name, nvmlErrorString(status));
  return status;
}

/// --gpu-reset -i GPU,...
int reset(char* list, unsigned count) {
  Device gpus[80];
  auto* end = gpus;
  for (const char* name = nullptr; end != std::end(gpus) && (name = strsep(&list, ",")); ++end) {
    const auto status = find_gpu(name, end);
    if (status == kSuccess) continue;
    std::printf("Unable to determine the device handle for %s: %s\n", name, nvmlErrorString(status));
    return status;
  }
  const bool has_group = std::any_of(gpus, end, [](Device gpu) { return davit_sim_resets_with(gpu, nullptr); });
  for (unsigned index = 0; has_group && index < count; ++index) {
    Device other = nullptr;
    const auto needs_it = [&](Device gpu) { return davit_sim_resets_with(gpu, other); };
    if (nvmlDeviceGetHandleByIndex_v2(index, &other) != kSuccess || std::find(gpus, end, other) != end ||
        std::none_of(gpus, end, needs_it)) {
      continue;
    }
    std::printf("GPU %u is connected by NVLink, and must be reset in the same command.\n", index);
    return kInvalidArgument;
  }
  for (auto* gpu = gpus; gpu != end; ++gpu) {
    PciInfo pci{};
    nvmlDeviceGetPciInfo_v3(*gpu, &pci);
    const auto status = davit_sim_reset(*gpu);
    if (status == kUnknown) {
      std::printf("GPU Reset couldn't run because GPU %s is the primary GPU.\n", pci.bus_id);
      return 255;
    }
    if (status != kSuccess) {
      std::printf("The following GPUs could not be reset:\n  GPU %s: %s\n", pci.bus_id, nvmlErrorString(status));
      return 255;
    }
    std::printf("GPU %s was successfully reset.\n", pci.bus_id);
  }
  std::puts("All done.");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const auto has_flag = [&](std::string_view brief, std::string_view whole) {
    return std::any_of(argv + 1, argv + argc, [&](const char* word) { return word == brief || word == whole; });
  };
  if (has_flag("-h", "--help")) {
    std::puts(
        "usage: nvidia-smi [-L | -q -x | --query-gpu=FIELDS | --gpu-reset -i GPUS |\n"
        "                   compute-policy -i GPU --set-timeslice N]");
    return 0;
  }
  if (const auto status = nvmlInit_v2(); status != kSuccess) {
    std::printf("Failed to initialize NVML: %s\n", nvmlErrorString(status));
    return status;
  }
  if (argc == 6 && std::strcmp(argv[1], "compute-policy") == 0) return set_time_slice(argv[3], argv[5]);
  unsigned count = 0;
  nvmlDeviceGetCount_v2(&count);
  if (count == 0) std::puts("No devices found.");
  if (argc == 4 && std::strcmp(argv[1], "--gpu-reset") == 0) return reset(argv[3], count);
  if (count > 0 && has_flag("-q", "--query") && has_flag("-x", "--xml-format")) return print_xml_report(count);
  constexpr std::string_view kQuery = "--query-gpu=";
  for (int i = 1; i < argc; ++i) {
    if (std::string_view(argv[i]).starts_with(kQuery)) return query_gpus(argv[i] + kQuery.size(), count);
  }
  for (unsigned index = 0; index < count; ++index) {
    Device gpu = nullptr;
    char name[kTextSize];
    char uuid[kTextSize];
    const auto describe = [&](Device device) {
      return nvmlDeviceGetName(device, name, kTextSize) == kSuccess &&
             nvmlDeviceGetUUID(device, uuid, kTextSize) == kSuccess;
    };
    if (const auto status = nvmlDeviceGetHandleByIndex_v2(index, &gpu); status != kSuccess || !describe(gpu)) {
      std::printf("Unable to determine the device handle for GPU%u: %s\n", index, nvmlErrorString(status));
      continue;
    }
    std::printf("GPU %u: %s (UUID: %s)\n", index, name, uuid);
    Device mig = nullptr;
    for (unsigned m = 0; nvmlDeviceGetMigDeviceHandleByIndex(gpu, m, &mig) == kSuccess && describe(mig); ++m) {
      std::printf("  %s Device %u: (UUID: %s)\n", name, m, uuid);
    }
  }
  return count == 0 ? kNotFound : 0;
}
