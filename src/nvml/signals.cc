// What a GPU does not support is left out.

#include "nvml/signals.h"

namespace davit::nvml {
namespace {

void print_memory_faults(Device device, std::FILE* out) {
  if (unsigned long long corrected = 0, uncorrected = 0;
      nvmlDeviceGetTotalEccErrors(device, kCorrected, kSinceReset, &corrected) == kSuccess &&
      nvmlDeviceGetTotalEccErrors(device, kUncorrected, kSinceReset, &uncorrected) == kSuccess) {
    std::fprintf(out, R"(,"corrected_errors":%llu,"uncorrected_errors":%llu)", corrected, uncorrected);
  }
  unsigned pending = 0;
  if (unsigned correctable = 0, uncorrectable = 0, failed = 0;
      nvmlDeviceGetRemappedRows(device, &correctable, &uncorrectable, &pending, &failed) == kSuccess) {
    std::fprintf(out, R"(,"remapped_rows":{"correctable":%u,"uncorrectable":%u,"pending":%u,"failed":%u})", correctable,
                 uncorrectable, pending, failed);
  } else if (nvmlDeviceGetRetiredPagesPendingStatus(device, &pending) == kSuccess) {
    unsigned total = 0;
    for (unsigned cause = 0; cause < kRetirementCauses; ++cause) {
      unsigned long long addresses[128];
      unsigned count = std::size(addresses);
      const auto status = nvmlDeviceGetRetiredPages(device, cause, &count, addresses);
      if (status == kSuccess || status == kInsufficientSize) total += count;
    }
    std::fprintf(out, R"(,"retired_pages":{"count":%u,"pending":%u})", total, pending);
  }
}

void print_wear(Device device, std::FILE* out) {
  if (SramStatus sram; nvmlDeviceGetSramEccErrorStatus(device, &sram) == kSuccess)
    std::fprintf(out, R"(,"sram_over_threshold":%u)", sram.is_over_threshold);
  if (RepairStatus repair; nvmlDeviceGetRepairStatus(device, &repair) == kSuccess)
    std::fprintf(out, R"(,"repair_pending":{"channel":%u,"tpc":%u})", repair.is_channel_pending, repair.is_tpc_pending);
  if (UnrepairableStatus memory; nvmlDeviceGetUnrepairableMemoryFlag_v1(device, &memory) == kSuccess)
    std::fprintf(out, R"(,"unrepairable_memory":%u)", memory.is_unrepairable);
}

/// Prints the sum of those fields over the first `scopes` links. Returns false if the GPU has none of them.
bool print_sum(Device device, const char* key, std::span<const unsigned> ids, unsigned scopes, std::FILE* out) {
  FieldValue fields[kMaxNvLinks * std::size(kNvLinkErrorFields)];
  size_t count = 0;
  for (unsigned scope = 0; scope < scopes; ++scope) {
    for (const unsigned id : ids) {
      fields[count].id = id;
      fields[count++].scope = scope;
    }
  }
  if (!read_fields(device, {fields, count})) return false;
  bool is_known = false;
  unsigned long long sum = 0;
  for (const auto& field : std::span(fields, count)) {
    if (field.status == kSuccess) sum += field.whole();
    is_known |= field.status == kSuccess;
  }
  if (is_known) std::fprintf(out, R"(,"%s":%llu)", key, sum);
  return is_known;
}

void print_nvlink_faults(Device device, std::FILE* out) {
  unsigned links = 0, up = 0;
  for (unsigned link = 0, active = 0; link < kMaxNvLinks; ++link) {
    const auto status = nvmlDeviceGetNvLinkState(device, link, &active);
    if (status != kSuccess && link == 0) return;
    if (status != kSuccess) continue;
    links = link + 1;
    up += active != 0;
  }
  std::fprintf(out, R"(,"nvlinks_up":%u)", up);
  if (up == 0) return;
  // Links that are down are summed too, or their old errors would seem new when they come back.
  if (!print_sum(device, "nvlink_errors", kNvLinkErrorTotals, 1, out))
    print_sum(device, "nvlink_errors", kNvLinkErrorFields, links, out);
  if (!print_sum(device, "nvlink_recoveries", kNvLinkRecoveryTotals, 1, out))
    print_sum(device, "nvlink_recoveries", kNvLinkRecoveryFields, links, out);
}

void print_pcie_link(Device device, std::FILE* out) {
  unsigned number = 0;
  if (nvmlDeviceGetCurrPcieLinkWidth(device, &number) == kSuccess) std::fprintf(out, R"(,"pcie_width":%u)", number);
  if (nvmlDeviceGetMaxPcieLinkWidth(device, &number) == kSuccess) std::fprintf(out, R"(,"pcie_max_width":%u)", number);
  if (nvmlDeviceGetMaxPcieLinkGeneration(device, &number) == kSuccess)
    std::fprintf(out, R"(,"pcie_max_generation":%u)", number);
  if (nvmlDeviceGetPcieReplayCounter(device, &number) == kSuccess) std::fprintf(out, R"(,"pcie_replays":%u)", number);
  if (nvmlDeviceGetVirtualizationMode(device, &number) == kSuccess)
    std::fprintf(out, R"(,"in_guest":%d)", number == kPassedThrough || number == kVgpuGuest);
  if (Utilization rates{}; nvmlDeviceGetUtilizationRates(device, &rates) == kSuccess)
    std::fprintf(out, R"(,"gpu_percent":%u)", rates.gpu);
}

void print_fabric(Device device, std::FILE* out) {
  FabricHealth fabric;
  if (!read_fabric(device, fabric) || fabric.info.state == 0 || fabric.info.status == kNotSupported) return;
  std::fprintf(out, R"(,"fabric_ready":%d,"fabric_mask":%u,"fabric_summary":%u)",
               fabric.info.state == kFabricJoined && fabric.info.status == kSuccess, fabric.mask, fabric.summary);
}

/// Only if every process is known, or else memory would seem to have no owner.
void print_owners(Device device, std::FILE* out) {
  Process processes[256];
  unsigned total = 0;
  for (const auto* list : {&kComputing, &kDrawing, &kMpsClients}) {
    unsigned count = std::size(processes) - total;
    const auto status = (*list)(device, &count, processes + total);
    if (status == kSuccess) total += count;
    if (status != kSuccess && (status != kNotSupported || list == &kComputing)) return;
  }
  if (MemoryV2 memory; nvmlDeviceGetMemoryInfo_v2(device, &memory) == kSuccess)
    std::fprintf(out, R"(,"used_bytes":%llu)", memory.used);
  std::fputs(R"(,"processes":[)", out);
  for (unsigned i = 0; i < total; ++i) {
    std::fprintf(out, R"(%s{"pid":%u,"bytes":%llu,"gpu_instance":%d})", i ? "," : "", processes[i].pid,
                 processes[i].bytes == ~0ULL ? 0 : processes[i].bytes, static_cast<int>(processes[i].gpu_instance));
  }
  std::fputc(']', out);
}

}  // namespace

Status print_signals(Device device, std::FILE* out) {
  const auto signs = read_vital_signs(device);
  if (distress == kGpuIsLost) return distress;
  if (signs.throttle_reasons) std::fprintf(out, R"(,"throttle_reasons":%llu)", *signs.throttle_reasons);
  if (signs.performance_state) std::fprintf(out, R"(,"performance_state":%u)", *signs.performance_state);
  print_sum(device, "recovery_action", {&kRecoveryField, 1}, 1, out);
  print_memory_faults(device, out);
  print_wear(device, out);
  print_pcie_link(device, out);
  print_nvlink_faults(device, out);
  print_fabric(device, out);
  print_owners(device, out);
  return signs.status;
}

}  // namespace davit::nvml
