// `nvidia-smi -q -x`, with the elements that the simulated NVML can fill.

#include <cstdio>
#include <cstring>
#include <ctime>
#include <initializer_list>
#include <iterator>
#include <span>

#include "driver/smi.h"

namespace davit::nvml {
namespace {

int depth = 0;

void indent() { std::printf("%.*s", depth, "\t\t\t\t\t\t\t\t"); }

/// Open until it goes.
class Element {
 public:
  explicit Element(const char* name, const char* id = nullptr) : name_(name) {
    indent();
    id ? std::printf("<%s id=\"%s\">\n", name, id) : std::printf("<%s>\n", name);
    ++depth;
  }
  Element(const Element&) = delete;
  Element& operator=(const Element&) = delete;
  ~Element() {
    --depth;
    indent();
    std::printf("</%s>\n", name_);
  }

 private:
  const char* name_;
};

/// The error of a query that failed stands in place of its answer.
void put_text(const char* name, Status status, const char* text) {
  if (status != kSuccess) text = status == kNotSupported ? "N/A" : nvmlErrorString(status);
  indent();
  std::printf("<%s>", name);
  for (; *text; ++text) std::strchr("<>&", *text) ? std::printf("&#%d;", *text) : std::putchar(*text);
  std::printf("</%s>\n", name);
}

template <typename... Values>
void put(const char* name, Status status, const char* format, Values... values) {
  char text[128];
  std::snprintf(text, sizeof text, format, values...);
  put_text(name, status, text);
}

void put_word(const char* name, Status status, unsigned number, std::initializer_list<const char*> words) {
  put_text(name, status, number < words.size() ? words.begin()[number] : "Unknown");
}

void put_yes(const char* name, Status status, unsigned is_so) { put_word(name, status, is_so != 0, {"No", "Yes"}); }
void put_mode(const char* name, Status status, unsigned mode) { put_word(name, status, mode, {"Disabled", "Enabled"}); }

/// The answer of a call whose last parameter takes it.
template <typename Value = unsigned>
struct Answer {
  template <typename Query, typename... Leading>
  explicit Answer(Query query, Leading... leading) : status(query(leading..., &value)) {}
  Value value{};
  Status status;
};

template <typename Value>
void put(const char* name, const Answer<Value>& answer, const char* format) {
  put(name, answer.status, format, answer.value);
}

FieldValue field_of(Device gpu, unsigned id) {
  FieldValue field;
  field.id = id;
  if (const auto status = nvmlDeviceGetFieldValues(gpu, 1, &field)) field.status = status;
  return field;
}

void print_memory(Device device) {
  const Element element("fb_memory_usage");
  const auto [memory, status] = Answer<MemoryV2>(nvmlDeviceGetMemoryInfo_v2, device);
  put("total", status, "%llu MiB", memory.total >> 20);
  put("reserved", status, "%llu MiB", memory.reserved >> 20);
  put("used", status, "%llu MiB", memory.used >> 20);
  put("free", status, "%llu MiB", memory.free >> 20);
}

void print_mig_device(Device mig, unsigned index) {
  const Element element("mig_device");
  put("index", kSuccess, "%u", index);
  put("gpu_instance_id", Answer(nvmlDeviceGetGpuInstanceId, mig), "%u");
  put("compute_instance_id", Answer(nvmlDeviceGetComputeInstanceId, mig), "%u");
  {
    const Element attributes("device_attributes"), shared("shared");
    const auto [has, status] = Answer<Attributes>(nvmlDeviceGetAttributes_v2, mig);
    put("multiprocessor_count", status, "%u", has.multiprocessors);
    put("copy_engine_count", status, "%u", has.copy_engines);
    put("encoder_count", status, "%u", has.encoders);
    put("decoder_count", status, "%u", has.decoders);
    put("ofa_count", status, "%u", has.ofa_engines);
    put("jpg_count", status, "%u", has.jpeg_engines);
  }
  print_memory(mig);
}

void print_mig(Device gpu) {
  {
    const Element element("mig_mode");
    unsigned current = 0, pending = 0;
    const auto status = nvmlDeviceGetMigMode(gpu, &current, &pending);
    put_mode("current_mig", status, current);
    put_mode("pending_mig", status, pending);
  }
  const Element element("mig_devices");
  unsigned index = 0;
  for (Device mig = nullptr; nvmlDeviceGetMigDeviceHandleByIndex(gpu, index, &mig) == kSuccess; ++index)
    print_mig_device(mig, index);
  if (index == 0) std::puts("\t\t\tNone");
}

void print_identity(Device gpu) {
  char text[kTextSize] = {};
  put_text("product_name", nvmlDeviceGetName(gpu, text, sizeof text), text);
  const Answer brand(nvmlDeviceGetBrand, gpu), architecture(nvmlDeviceGetArchitecture, gpu);
  put_word("product_brand", brand.status, brand.value,
           {"Unknown", "Quadro", "Tesla", "NVS", "GRID", "GeForce", "Titan", "NVIDIA Virtual Applications",
            "NVIDIA Virtual PC", "NVIDIA Virtual Compute Server", "NVIDIA RTX Virtual Workstation",
            "NVIDIA Cloud Gaming", "Quadro RTX", "NVIDIA RTX", "NVIDIA", "GeForce RTX", "Titan RTX"});
  put_word("product_architecture", architecture.status, architecture.value - 2,
           {"Kepler", "Maxwell", "Pascal", "Volta", "Turing", "Ampere", "Ada Lovelace", "Hopper", "Blackwell"});
  const Answer persistence(nvmlDeviceGetPersistenceMode, gpu);
  put_mode("persistence_mode", persistence.status, persistence.value);
  print_mig(gpu);
  put_text("uuid", nvmlDeviceGetUUID(gpu, text, sizeof text), text);
  put("minor_number", Answer(nvmlDeviceGetMinorNumber, gpu), "%u");
}

void print_virtualization(Device gpu) {
  const Answer mode(nvmlDeviceGetVirtualizationMode, gpu);
  {
    const Element element("gpu_virtualization_mode");
    put_word("virtualization_mode", mode.status, mode.value, {"None", "Pass-Through", "VGPU", "Host VGPU"});
  }
  if (mode.value != kVgpuGuest) return;
  const Element element("vgpu_software_licensed_product");
  const Answer<Licences> licences(nvmlDeviceGetGridLicensableFeatures_v4, gpu);
  put_word("license_status", licences.status, licences.value.features[0].state, {"Unlicensed", "Licensed"});
}

void print_pci(Device gpu) {
  const Element element("pci");
  const auto [pci, status] = Answer<PciInfo>(nvmlDeviceGetPciInfo_v3, gpu);
  put("pci_device_id", status, "%08X", pci.device_id);
  put_text("pci_bus_id", status, pci.bus_id);
  {
    const Element link("pci_gpu_link_info");
    {
      const Element generation("pcie_gen");
      put("max_link_gen", Answer(nvmlDeviceGetMaxPcieLinkGeneration, gpu), "%u");
    }
    const Element widths("link_widths");
    put("max_link_width", Answer(nvmlDeviceGetMaxPcieLinkWidth, gpu), "%ux");
    put("current_link_width", Answer(nvmlDeviceGetCurrPcieLinkWidth, gpu), "%ux");
  }
  put("replay_counter", Answer(nvmlDeviceGetPcieReplayCounter, gpu), "%u");
}

void print_clock_reasons(Device gpu) {
  constexpr struct {
    unsigned long long bit;
    const char* name;
  } kReasons[] = {{0x1, "gpu_idle"},
                  {0x2, "applications_clocks_setting"},
                  {kPowerCap, "sw_power_cap"},
                  {kHardwareSlowdown, "hw_slowdown"},
                  {kHardwareThermal, "hw_thermal_slowdown"},
                  {kPowerBrake, "hw_power_brake_slowdown"},
                  {0x10, "sync_boost"},
                  {kSoftwareThermal, "sw_thermal_slowdown"},
                  {0x100, "display_clocks_setting"}};
  const Element element("clocks_event_reasons");
  const Answer<unsigned long long> reasons(nvmlDeviceGetCurrentClocksEventReasons, gpu);
  for (const auto& reason : kReasons) {
    char name[64];
    std::snprintf(name, sizeof name, "clocks_event_reason_%s", reason.name);
    put_word(name, reasons.status, (reasons.value & reason.bit) != 0, {"Not Active", "Active"});
  }
}

void print_utilization(Device gpu) {
  const Element element("utilization");
  const auto [rates, status] = Answer<Utilization>(nvmlDeviceGetUtilizationRates, gpu);
  put("gpu_util", status, "%u %%", rates.gpu);
  put("memory_util", status, "%u %%", rates.memory);
  unsigned encoder = 0, decoder = 0, period = 0;
  const auto of_encoder = nvmlDeviceGetEncoderUtilization(gpu, &encoder, &period);
  const auto of_decoder = nvmlDeviceGetDecoderUtilization(gpu, &decoder, &period);
  put("encoder_util", of_encoder, "%u %%", encoder);
  put("decoder_util", of_decoder, "%u %%", decoder);
}

void print_ecc(Device gpu) {
  using Count = Answer<unsigned long long>;
  const Element element("ecc_errors");
  for (const unsigned span : {kSinceReset, kLifetime}) {
    const Element counts(span == kLifetime ? "aggregate" : "volatile");
    put("dram_correctable", Count(nvmlDeviceGetTotalEccErrors, gpu, kCorrected, span), "%llu");
    put("dram_uncorrectable", Count(nvmlDeviceGetTotalEccErrors, gpu, kUncorrected, span), "%llu");
    const Answer<SramStatus> sram(nvmlDeviceGetSramEccErrorStatus, gpu);
    if (span == kLifetime) put_yes("sram_threshold_exceeded", sram.status, sram.value.is_over_threshold);
  }
  const auto [repair, status] = Answer<RepairStatus>(nvmlDeviceGetRepairStatus, gpu);
  put_yes("channel_repair_pending", status, repair.is_channel_pending);
  put_yes("tpc_repair_pending", status, repair.is_tpc_pending);
  const Answer<UnrepairableStatus> memory(nvmlDeviceGetUnrepairableMemoryFlag_v1, gpu);
  put_yes("unrepairable_memory", memory.status, memory.value.is_unrepairable);
}

void print_retired_pages(Device gpu) {
  const Element element("retired_pages");
  for (unsigned cause = 0; cause < kRetirementCauses; ++cause) {
    const Element of_cause(cause == 0 ? "multiple_single_bit_retirement" : "double_bit_retirement");
    unsigned count = 0;
    const auto status = nvmlDeviceGetRetiredPages(gpu, cause, &count, nullptr);
    put("retired_count", status == kInsufficientSize ? kSuccess : status, "%u", count);
  }
  const Answer pending(nvmlDeviceGetRetiredPagesPendingStatus, gpu);
  put_yes("pending_retirement", pending.status, pending.value);
}

void print_remapped_rows(Device gpu) {
  unsigned correctable = 0, uncorrectable = 0, pending = 0, failed = 0;
  if (const auto status = nvmlDeviceGetRemappedRows(gpu, &correctable, &uncorrectable, &pending, &failed))
    return put_text("remapped_rows", status, "");
  const Element element("remapped_rows");
  put("remapped_row_corr", kSuccess, "%u", correctable);
  put("remapped_row_unc", kSuccess, "%u", uncorrectable);
  put_yes("remapped_row_pending", kSuccess, pending);
  put_yes("remapped_row_failure", kSuccess, failed);
}

void print_sensors(Device gpu) {
  {
    const Element element("temperature");
    put("gpu_temp", Answer(nvmlDeviceGetTemperature, gpu, kDieSensor), "%u C");
    const auto heat = field_of(gpu, kMemoryTemperatureField);
    put("memory_temp", heat.status == kSuccess && heat.narrow == 0 ? kNotSupported : heat.status, "%u C", heat.narrow);
  }
  {
    const Element element("gpu_power_readings");
    const Answer draw(nvmlDeviceGetPowerUsage, gpu), limit(nvmlDeviceGetEnforcedPowerLimit, gpu);
    // Driver 570 split the draw in two.
    char driver[kTextSize] = {};
    nvmlSystemGetDriverVersion(driver, sizeof driver);
    const bool is_split = std::strcmp(driver, "570") >= 0;
    put(is_split ? "average_power_draw" : "power_draw", draw.status, "%.2f W", draw.value / 1000.0);
    if (is_split) put("instant_power_draw", draw.status, "%.2f W", draw.value / 1000.0);
    put("current_power_limit", limit.status, "%.2f W", limit.value / 1000.0);
  }
  const Element element("clocks");
  put("graphics_clock", Answer(nvmlDeviceGetClockInfo, gpu, 0U), "%u MHz");
  put("sm_clock", Answer(nvmlDeviceGetClockInfo, gpu, kSmClock), "%u MHz");
  put("mem_clock", Answer(nvmlDeviceGetClockInfo, gpu, kMemoryClock), "%u MHz");
  put("video_clock", Answer(nvmlDeviceGetClockInfo, gpu, kVideoClock), "%u MHz");
}

void print_fabric(Device gpu) {
  const Element element("fabric");
  FabricHealth fabric;
  auto status = nvmlDeviceGetGpuFabricInfoV(gpu, &fabric);
  fabric.version = kFabricHealthV2;
  if (status == kWrongStructVersion) status = nvmlDeviceGetGpuFabricInfoV(gpu, &fabric);
  if (status == kWrongStructVersion) status = nvmlDeviceGetGpuFabricInfo(gpu, &fabric.info);
  put_word("state", status, fabric.info.state, {"N/A", "Not Started", "In Progress", "Completed"});
  put_text("status", status, fabric.info.state == kFabricJoined ? nvmlErrorString(fabric.info.status) : "N/A");
  put("cliqueId", status, "%u", fabric.info.clique);
  char cluster[40];
  for (int i = 0, length = 0; i < 16; ++i) {
    length +=
        std::snprintf(cluster + length, 4, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x", fabric.info.cluster[i]);
  }
  put_text("clusterUuid", status, cluster);
  const Element health("health");
  put_word("summary", status, fabric.summary, {"N/A", "Healthy", "Unhealthy", "Limited Capacity"});
  put_word("bandwidth", status, fabric.mask >> kLowBandwidth & 3, {"N/A", "Degraded", "Full"});
  put_word("route_recovery_in_progress", status, fabric.mask >> kRouteRecovery & 3, {"N/A", "True", "False"});
  put_word("route_unhealthy", status, fabric.mask >> kRouteUnhealthy & 3, {"N/A", "True", "False"});
  put_word("access_timeout_recovery", status, fabric.mask >> kTimeoutRecovery & 3, {"N/A", "True", "False"});
  put_word("incorrect_configuration", status, fabric.mask >> kConfigurationShift & 15,
           {"N/A", "None", "Incorrect SysGuid", "Incorrect Chassis Serial Number", "No Partition"});
}

void print_process(const Process& process, const char* type) {
  const Element element("process_info");
  put("gpu_instance_id", process.gpu_instance == kNoInstance ? kNotSupported : kSuccess, "%u", process.gpu_instance);
  put("pid", kSuccess, "%u", process.pid);
  put_text("type", kSuccess, type);
  char path[64], name[256] = {};
  std::snprintf(path, sizeof path, "/proc/%u/cmdline", process.pid);
  if (std::FILE* file = std::fopen(path, "re")) {
    name[std::fread(name, 1, sizeof name - 1, file)] = '\0';
    std::fclose(file);
  }
  put_text("process_name", kSuccess, name);
  put("used_memory", kSuccess, "%llu MiB", process.bytes >> 20);
}

void print_processes(Device gpu) {
  const Element element("processes");
  const auto print_list = [&](auto* list, const char* type) {
    static Process processes[520];
    unsigned count = std::size(processes);
    if (list(gpu, &count, processes) != kSuccess) return;
    for (const auto& process : std::span(processes, count)) print_process(process, type);
  };
  print_list(nvmlDeviceGetGraphicsRunningProcesses_v3, "G");
  print_list(nvmlDeviceGetComputeRunningProcesses_v3, "C");
  print_list(nvmlDeviceGetMPSComputeRunningProcesses_v3, "M+C");
}

void print_gpu(Device gpu, const char* address) {
  const Element element("gpu", address);
  print_identity(gpu);
  print_virtualization(gpu);
  const auto recovery = field_of(gpu, kRecoveryField);
  put_word("gpu_recovery_action", recovery.status, recovery.narrow,
           {"None", "Reset", "Reboot", "Drain P2P", "Drain and Reset", "Recover IMEX Domain"});
  print_pci(gpu);
  put("fan_speed", Answer(nvmlDeviceGetFanSpeed, gpu), "%u %%");
  put("performance_state", Answer(nvmlDeviceGetPerformanceState, gpu), "P%u");
  print_clock_reasons(gpu);
  print_memory(gpu);
  const Answer mode(nvmlDeviceGetComputeMode, gpu);
  put_word("compute_mode", mode.status, mode.value, {"Default", "Exclusive_Thread", "Prohibited", "Exclusive_Process"});
  print_utilization(gpu);
  print_ecc(gpu);
  print_retired_pages(gpu);
  print_remapped_rows(gpu);
  print_sensors(gpu);
  print_fabric(gpu);
  print_processes(gpu);
}

}  // namespace

int print_xml_report(unsigned count) {
  std::puts("<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">");
  const Element element("nvidia_smi_log");
  char text[kTextSize] = {};
  const auto now = std::time(nullptr);
  put("timestamp", kSuccess, "%.24s", std::ctime(&now));
  put_text("driver_version", nvmlSystemGetDriverVersion(text, sizeof text), text);
  const auto [cuda, status] = Answer<int>(nvmlSystemGetCudaDriverVersion);
  put("cuda_version", status, "%d.%d", cuda / 1000, cuda % 1000 / 10);
  put("attached_gpus", kSuccess, "%u", count);
  Status last_failure = kSuccess;
  for (unsigned index = 0; index < count; ++index) {
    const Answer<PciInfo> pci(davit_sim_address_of, index);
    const Answer<Device> gpu(nvmlDeviceGetHandleByIndex_v2, index);
    if (gpu.status == kSuccess) {
      print_gpu(gpu.value, pci.status == kSuccess ? pci.value.bus_id : "00000000:00:00.0");
    } else {
      std::printf("Unable to determine the device handle for GPU%u: %s: %s\n", index, pci.value.legacy_bus_id,
                  nvmlErrorString(gpu.status));
      last_failure = gpu.status;
    }
  }
  return last_failure;
}

}  // namespace davit::nvml
