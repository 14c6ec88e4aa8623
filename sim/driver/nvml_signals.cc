// libnvidia-ml on simulated silicon: what tells whether a GPU is well, and events.

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <iterator>

#include "driver/nvml.h"
#include "host/nvml_signals_abi.h"

DAVIT_NVML_SIGNALS_FUNCTIONS(DAVIT_SIM_DECLARE_NVML)

namespace {

constexpr auto kKnownEvents = kDoubleBitEvent | kXidEvent | kRecoveryEvent;

struct Subscriptions {
  struct {
    Device device;
    unsigned long long types;
    uint32_t next;
  } of_gpu[kMaxGpus];
};

Subscriptions& subscriptions(EventSet set) { return *reinterpret_cast<Subscriptions*>(set); }

bool is_whole_card(Device device) {
  return !device->mig && state().platform != Platform::kTegra && device->gpu->licence == Licence::kNotVirtual;
}

bool has_events(Device device) { return is_whole_card(device) && state().platform == Platform::kLinux; }

template <typename Query>
Status with_card(Device device, Queries group, const Query& query) {
  return with(device, group, [&](const Gpu& gpu) { return is_whole_card(device) ? query(gpu) : kNotSupported; });
}

template <typename Query>
Status with_repair(Device device, MemoryRepair kind, const Query& query) {
  return with_card(device, kRowQueries, [&](const Gpu& gpu) {
    return gpu.board.memory_repair == kind ? query(gpu.signals) : kNotSupported;
  });
}

template <typename Query>
Status with_wear(Device device, const Query& query) {
  return with_card(device, kEccQueries, [&](const Gpu& gpu) {
    const bool is_told = gpu.signals.wear || (gpu.board.has_ecc && gpu.compute_major >= 8);
    return is_told ? query(gpu.signals.wear) : kNotSupported;
  });
}

/// The table of retired pages holds 64, and a retirement fails when it is full.
unsigned retired_pages(const Signals& signals, unsigned cause) {
  return cause == 0 ? signals.remapped_correctable : signals.remap & kRemapFailed ? 64 : signals.remapped_uncorrectable;
}

Status read_link_field(const Gpu& gpu, FieldValue& field) {
  const auto& symptoms = gpu.signals.symptoms;
  const auto is_among = [&](const auto& ids) { return std::ranges::count(ids, field.id) > 0; };
  const bool is_total = gpu.compute_major < 9;
  if (gpu.nvlink_count == 0 || (!is_total && field.scope >= gpu.nvlink_count)) return kNotSupported;
  // The last link has them all, so that a reader which stops early misses them.
  const auto give_count = [&](unsigned first_id, uint64_t count) {
    return give(&field.wide, field.id == first_id && (is_total || field.scope + 1 == gpu.nvlink_count) ? count : 0);
  };
  if (is_total ? is_among(kNvLinkErrorTotals) : is_among(kNvLinkErrorFields))
    return give_count(is_total ? kNvLinkErrorTotals[0] : kNvLinkErrorFields[0], symptoms.nvlink_errors);
  if (is_total ? is_among(kNvLinkRecoveryTotals) : is_among(kNvLinkRecoveryFields))
    return give_count(is_total ? kNvLinkRecoveryTotals[0] : kNvLinkRecoveryFields[0], symptoms.nvlink_recoveries);
  return kNotSupported;
}

Status take_event(Subscriptions& set, Event* out) {
  for (auto& [device, types, next] : set.of_gpu) {
    if (!device) continue;
    auto& signals = device->gpu->signals;
    while (next != __atomic_load_n(&signals.event_count, __ATOMIC_ACQUIRE)) {
      const auto& event = signals.events[next++ % std::size(signals.events)];
      if (event.type & types) return give(out, Event{device, event.type, event.xid, event.gpu_instance, kNoInstance});
    }
    if (device->gpu->fault == Fault::kLost) return kGpuIsLost;
  }
  return kTimeout;
}

}  // namespace

Status davit::sim::read_signals_field(Device device, FieldValue& field) {
  if (!is_whole_card(device)) return kNotSupported;
  const auto& signals = device->gpu->signals;
  field.type = FieldValue::kUnsignedLongLong;
  switch (field.id) {
    case kRecoveryField:
      return give(&field.wide, signals.symptoms.recovery_action);
    case UsageField::ecc_single_volatile:
      return nvmlDeviceGetTotalEccErrors(device, kCorrected, kSinceReset, &field.wide);
    case UsageField::ecc_double_volatile:
      return nvmlDeviceGetTotalEccErrors(device, kUncorrected, kSinceReset, &field.wide);
    case UsageField::ecc_single_lifetime:
      return nvmlDeviceGetTotalEccErrors(device, kCorrected, kLifetime, &field.wide);
    case UsageField::ecc_double_lifetime:
      return nvmlDeviceGetTotalEccErrors(device, kUncorrected, kLifetime, &field.wide);
    case UsageField::retired_single:
    case UsageField::retired_double:
    case UsageField::retired_pending:
      return with_repair(device, MemoryRepair::kPages, [&](const Signals&) {
        return give(&field.wide, field.id == UsageField::retired_pending
                                     ? signals.remap & kRemapPending
                                     : retired_pages(signals, field.id == UsageField::retired_double));
      });
    default:
      return read_link_field(*device->gpu, field);
  }
}

Status nvmlDeviceGetTotalEccErrors(Device device, unsigned kind, unsigned span, unsigned long long* out) {
  return with_card(device, kEccQueries, [&](const Gpu& gpu) {
    const auto& signals = gpu.signals;
    if (!gpu.board.has_ecc) return kNotSupported;
    if (span == kLifetime)
      return give(out, kind == kCorrected ? signals.lifetime_corrected_errors : signals.lifetime_uncorrected_errors);
    return give(out, kind == kCorrected ? signals.symptoms.corrected_errors : signals.symptoms.uncorrected_errors);
  });
}

Status nvmlDeviceGetRemappedRows(Device device, unsigned* correctable, unsigned* uncorrectable, unsigned* pending,
                                 unsigned* failed) {
  return with_repair(device, MemoryRepair::kRows, [&](const Signals& signals) {
    if (device->gpu->mig_count > 0) return kNotSupported;
    return give(correctable, signals.remapped_correctable) | give(uncorrectable, signals.remapped_uncorrectable) |
           give(pending, (signals.remap & kRemapPending) != 0) | give(failed, (signals.remap & kRemapFailed) != 0);
  });
}

Status nvmlDeviceGetRetiredPages(Device device, unsigned cause, unsigned* count, unsigned long long* addresses) {
  return with_repair(device, MemoryRepair::kPages, [&](const Signals& signals) {
    const unsigned room = *count;
    *count = retired_pages(signals, cause);
    for (unsigned page = 0; page < std::min(room, *count); ++page) addresses[page] = 0x1000 + page;
    return *count > room ? kInsufficientSize : kSuccess;
  });
}

Status nvmlDeviceGetRetiredPagesPendingStatus(Device device, unsigned* out) {
  return with_repair(device, MemoryRepair::kPages,
                     [&](const Signals& signals) { return give(out, (signals.remap & kRemapPending) != 0); });
}

Status nvmlDeviceGetSramEccErrorStatus(Device device, SramStatus* out) {
  if (!out || out->version != SramStatus().version) return out ? kWrongStructVersion : kInvalidArgument;
  return with_wear(device, [&](uint32_t wear) { return give(&out->is_over_threshold, (wear & kSramThreshold) != 0); });
}

Status nvmlDeviceGetRepairStatus(Device device, RepairStatus* out) {
  if (!out || out->version != RepairStatus().version) return out ? kWrongStructVersion : kInvalidArgument;
  return with_wear(device, [&](uint32_t wear) {
    return give(&out->is_channel_pending, (wear & kChannelRepair) != 0) |
           give(&out->is_tpc_pending, (wear & kTpcRepair) != 0);
  });
}

Status nvmlDeviceGetUnrepairableMemoryFlag_v1(Device device, UnrepairableStatus* out) {
  return with_wear(device, [&](uint32_t wear) { return give(out, UnrepairableStatus{(wear & kUnrepairable) != 0}); });
}

/// The card's own, whatever its slot has.
Status nvmlDeviceGetMaxPcieLinkWidth(Device device, unsigned* out) {
  return with_card(device, kPcieQueries, [&](const Gpu& gpu) { return give(out, gpu.board.pcie_max_lanes); });
}

Status nvmlDeviceGetMaxPcieLinkGeneration(Device device, unsigned* out) {
  return with_card(device, kPcieQueries, [&](const Gpu& gpu) { return give(out, gpu.board.pcie_generation); });
}

Status nvmlDeviceGetCurrPcieLinkWidth(Device device, unsigned* out) {
  return with_card(device, kPcieQueries, [&](const Gpu& gpu) { return give(out, gpu.pcie_width()); });
}

Status nvmlDeviceGetPcieReplayCounter(Device device, unsigned* out) {
  return with_card(device, kPcieQueries, [&](const Gpu& gpu) { return give(out, gpu.signals.symptoms.pcie_replays); });
}

Status nvmlDeviceGetCurrentClocksEventReasons(Device device, unsigned long long* out) {
  return with_card(device, kStateQueries,
                   [&](const Gpu& gpu) { return give(out, gpu.signals.symptoms.throttle_reasons); });
}

Status nvmlDeviceGetCurrentClocksThrottleReasons(Device device, unsigned long long* out) {
  return nvmlDeviceGetCurrentClocksEventReasons(device, out);
}

Status nvmlDeviceGetSupportedEventTypes(Device device, unsigned long long* out) {
  return with(device, [&](const Gpu&) { return give(out, has_events(device) ? kKnownEvents : 0); });
}

Status nvmlEventSetCreate(EventSet* out) { return give(out, std::calloc(1, sizeof(Subscriptions))); }

Status nvmlEventSetFree(EventSet set) { return std::free(set), kSuccess; }

Status nvmlDeviceRegisterEvents(Device device, unsigned long long types, EventSet set) {
  return with(device, [&](const Gpu& gpu) {
    if (!set || !has_events(device) || (types & ~kKnownEvents)) return set ? kNotSupported : kInvalidArgument;
    subscriptions(set).of_gpu[device->gpu - state().gpus] = {device, types, gpu.signals.event_count};
    return kSuccess;
  });
}

/// Like the real one, it may time out early.
Status nvmlEventSetWait_v2(EventSet set, Event* out, unsigned milliseconds) {
  if (!set || !out) return kInvalidArgument;
  const auto news = __atomic_load_n(&state().news, __ATOMIC_ACQUIRE);
  if (const auto status = take_event(subscriptions(set), out); status != kTimeout) return status;
  const timespec timeout{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
  syscall(SYS_futex, &state().news, FUTEX_WAIT, news, &timeout);
  return take_event(subscriptions(set), out);
}
