// libnvidia-ml on simulated silicon: how busy a GPU is. Clocks, heat, power and traffic all follow from the time that
// kernels have taken.

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <span>

#include "driver/nvml.h"
#include "driver/processes.h"

DAVIT_NVML_USAGE_FUNCTIONS(DAVIT_SIM_DECLARE_NVML)

namespace {

int64_t nanoseconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// How much work had been done at a moment.
struct Mark {
  int64_t time, worked;

  double load_since(const Mark& earlier) const {
    const auto part = static_cast<double>(worked - earlier.worked) / static_cast<double>(time - earlier.time);
    return time > earlier.time ? std::clamp(part, 0.0, 1.0) : 0;
  }
};

Mark mark_of(const Gpu& gpu) {
  const auto now = nanoseconds_on(CLOCK_MONOTONIC);
  return {now, gpu.usage.worked - std::max<int64_t>(0, gpu.busy_until - now)};
}

/// Hardware keeps a history. Here each caller does, so its first answer is only whether a kernel runs now.
double load_of(const Gpu& gpu) {
  constexpr int64_t kShortestWindow = 100'000'000;
  static struct {
    Mark mark;
    double load;
  } windows[kMaxGpus];
  auto& window = windows[&gpu - state().gpus];
  const auto mark = mark_of(gpu);
  if (window.mark.time == 0) window = {mark, gpu.busy_until > mark.time ? 1.0 : 0.0};
  if (mark.time - window.mark.time >= kShortestWindow) window = {mark, mark.load_since(window.mark)};
  return window.load;
}

bool has_stacked_memory(const Gpu& gpu) { return gpu.mig_capable; }
bool is_geforce(const Gpu& gpu) { return std::strstr(gpu.name, "GeForce") != nullptr; }

uint64_t given_or(const Reading& reading, uint64_t modelled) {
  return reading.source == Reading::kGiven ? reading.value : modelled;
}

/// From its figure at rest up to `busy`, as the load rises.
unsigned between(const Gpu& gpu, const Reading& reading, unsigned idle, unsigned busy) {
  const auto rest = static_cast<double>(given_or(reading, idle));
  return std::lround(rest + std::max(busy - rest, 0.0) * load_of(gpu));
}

unsigned most_milliwatts(const Gpu& gpu) {
  const unsigned watts = gpu.compute_major >= 9 ? 700 : has_stacked_memory(gpu) ? 400 : is_geforce(gpu) ? 350 : 72;
  return given_or(gpu.board.readings.power_limit_mw, uint64_t{1000} * watts);
}
unsigned idle_milliwatts(const Gpu& gpu) { return given_or(gpu.board.readings.power_mw, most_milliwatts(gpu) / 7); }

/// Sensors belong to the card: a MIG device has none, and a guest only those that its profile gives.
template <typename Query>
Status with_sensor(Device device, Queries group, Reading Readings::*sensor, const Query& query) {
  return with(device, group, [&](const Gpu& gpu) {
    const auto& reading = gpu.board.readings.*sensor;
    const bool is_hidden = gpu.licence != Licence::kNotVirtual && reading.source != Reading::kGiven;
    return device->mig || is_hidden || reading.source == Reading::kAbsent ? kNotSupported : query(gpu, reading);
  });
}

/// MIG mode hides how busy the GPU and its processes are.
template <typename Query>
Status with_whole(Device device, const Query& query) {
  return with(device, kUtilizationQueries, [&](const Gpu& gpu) {
    return gpu.mig_enabled || gpu.board.readings.gpu_percent.source == Reading::kAbsent ? kNotSupported : query(gpu);
  });
}

unsigned gpu_percent(const Gpu& gpu) { return between(gpu, gpu.board.readings.gpu_percent, 0, 100); }

Status video_engine(Device device, Reading Readings::*engine, unsigned* percent, unsigned* period) {
  return with_whole(device, [&](const Gpu& gpu) {
    const auto& reading = gpu.board.readings.*engine;
    if (reading.source == Reading::kAbsent) return kNotSupported;
    return give(percent, given_or(reading, 0)) | give(period, 200'000);
  });
}

Status give_nanoseconds(FieldValue& field, const Reading& microseconds) {
  return microseconds.source == Reading::kGiven ? give(&field.wide, microseconds.value * 1000) : kNotSupported;
}

struct Counters {
  Mark mark;
  const Gpu* gpu;
  bool is_of_instance;
};
Counters& counters_in(GpmSample sample) { return *reinterpret_cast<Counters*>(sample); }

Status read_metric(GpmQuery::Metric& metric, const Counters& counters, double load) {
  // At full load, in percent or MiB/s.
  constexpr struct {
    unsigned id;
    double most;
  } kMetrics[] = {{1, 100}, {2, 90},  {3, 45},   {5, 60},    {10, 40},   {11, 0},
                  {12, 20}, {13, 10}, {20, 500}, {21, 2000}, {60, 1000}, {61, 1000}};
  const bool is_of_link = metric.id >= 20;
  if ((is_of_link && counters.is_of_instance) || (metric.id >= 60 && !counters.gpu->nvlink_count)) return kNotSupported;
  for (const auto& [id, most] : kMetrics) {
    if (id == metric.id) return give(&metric.value, most * load);
  }
  return kNotSupported;
}

}  // namespace

Status davit::sim::read_usage_field(Device device, FieldValue& field) {
  const auto& gpu = *device->gpu;
  const auto& readings = gpu.board.readings;
  field.type = FieldValue::kUnsignedLongLong;
  switch (field.id) {
    case kMemoryTemperatureField: {
      // Driver 545 calls the integer a double.
      field.type = driver_branch() == 545 ? FieldValue::kDouble : FieldValue::kUnsigned;
      const auto source = readings.memory_celsius.source;
      const bool has_sensor = source == Reading::kModelled ? has_stacked_memory(gpu) : source == Reading::kGiven;
      if (const auto status = failure_of(gpu, kTemperatureQueries)) return status;
      return give(&field.wide, has_sensor ? between(gpu, readings.memory_celsius, 38, 74) : 0);
    }
    case UsageField::power_throttled_ns:
      return give_nanoseconds(field, readings.power_throttled_us);
    case UsageField::thermal_throttled_ns:
      return give_nanoseconds(field, readings.thermal_throttled_us);
    case UsageField::sync_boost_throttled_ns:
      return give_nanoseconds(field, readings.sync_boost_throttled_us);
    case kNvLinkSentField:
    case kNvLinkReceivedField:
      if (!gpu.nvlink_count) return kNotSupported;
      return give(&field.wide, mark_of(gpu).worked / 1000 / (field.scope == kAllNvLinks ? 1 : gpu.nvlink_count));
    default:
      return kNotSupported;
  }
}

Status nvmlDeviceGetClockInfo(Device device, unsigned clock, unsigned* out) {
  const auto sensor = clock == kMemoryClock  ? &Readings::memory_mhz
                      : clock == kVideoClock ? &Readings::video_mhz
                                             : &Readings::sm_mhz;
  return with_sensor(device, kClockQueries, sensor, [&](const Gpu& gpu, const Reading& reading) {
    if (clock > kVideoClock) return kInvalidArgument;
    if (clock == kMemoryClock) return give(out, given_or(reading, 1593));
    const auto top = given_or(gpu.board.readings.max_sm_mhz, gpu.compute_major >= 9 ? 1980 : 1410);
    return give(out, load_of(gpu) > 0 ? top : given_or(reading, 345));
  });
}

Status nvmlDeviceGetApplicationsClock(Device device, unsigned clock, unsigned* out) {
  const auto sensor = clock == kMemoryClock ? &Readings::memory_mhz : &Readings::max_sm_mhz;
  return with_sensor(device, kClockQueries, sensor, [&](const Gpu& gpu, const Reading& reading) {
    if (is_geforce(gpu)) return kNotSupported;
    return give(out, given_or(reading, clock == kMemoryClock ? 1593 : gpu.compute_major >= 9 ? 1980 : 1410));
  });
}

/// In KB/s.
Status nvmlDeviceGetPcieThroughput(Device device, unsigned direction, unsigned* out) {
  return with_sensor(device, kClockQueries, &Readings::sm_mhz, [&](const Gpu& gpu, const Reading&) {
    return give(out, load_of(gpu) * (direction == kPcieSent ? 500'000 : 2'000'000));
  });
}

Status nvmlDeviceGetSerial(Device device, char* out, unsigned size) {
  return with(device, [&](const Gpu& gpu) {
    return is_geforce(gpu) ? kNotSupported : give_text(out, size, "16500000%05u", static_cast<unsigned>(gpu.minor));
  });
}

Status nvmlDeviceGetVbiosVersion(Device device, char* out, unsigned size) {
  return with(device, [&](const Gpu& gpu) {
    return give_text(out, size, "%u0.00.00.00.01", static_cast<unsigned>(gpu.compute_major));
  });
}

Status nvmlDeviceGetInforomVersion(Device device, unsigned object, char* out, unsigned size) {
  return with(device, [&](const Gpu& gpu) {
    const bool has_it = object == kOemInforom || (object == kEccInforom && !is_geforce(gpu));
    return has_it ? give_text(out, size, "%s", object == kOemInforom ? "2.1" : "7.16") : kNotSupported;
  });
}

Status nvmlDeviceGetInforomImageVersion(Device device, char* out, unsigned size) {
  return with(device, [&](const Gpu&) { return give_text(out, size, "%s", "G000.0200.00.01"); });
}

Status nvmlSystemGetNVMLVersion(char* out, unsigned size) {
  return give_text(out, size, "%d.%s",
                   driver_branch() >= 580   ? 13
                   : driver_branch() >= 525 ? 12
                                            : 11,
                   state().driver_version);
}

Status nvmlDeviceGetTemperature(Device device, unsigned sensor, unsigned* out) {
  return with_sensor(device, kTemperatureQueries, &Readings::celsius, [&](const Gpu& gpu, const Reading& reading) {
    const unsigned offset = gpu.minor % 4;
    return sensor == kDieSensor ? give(out, between(gpu, reading, 31 + offset, 68 + offset)) : kInvalidArgument;
  });
}

Status nvmlDeviceGetFanSpeed(Device device, unsigned* out) {
  return with_sensor(device, kFanQueries, &Readings::fan_percent, [&](const Gpu& gpu, const Reading& reading) {
    const bool has_fan = is_geforce(gpu) || reading.source == Reading::kGiven;
    return has_fan ? give(out, between(gpu, reading, 30, 80)) : kNotSupported;
  });
}

/// A GPU with stacked memory stays in P0 when it is idle.
Status nvmlDeviceGetPerformanceState(Device device, unsigned* out) {
  return with_sensor(device, kStateQueries, &Readings::performance_state, [&](const Gpu& gpu, const Reading& reading) {
    return give(out, load_of(gpu) > 0 ? 0 : given_or(reading, has_stacked_memory(gpu) ? 0 : 8));
  });
}

Status nvmlDeviceGetPowerUsage(Device device, unsigned* out) {
  return with_sensor(device, kPowerQueries, &Readings::power_mw, [&](const Gpu& gpu, const Reading& reading) {
    return give(out, between(gpu, reading, idle_milliwatts(gpu), most_milliwatts(gpu)));
  });
}

Status nvmlDeviceGetEnforcedPowerLimit(Device device, unsigned* out) {
  return with_sensor(device, kPowerQueries, &Readings::power_limit_mw,
                     [&](const Gpu& gpu, const Reading&) { return give(out, most_milliwatts(gpu)); });
}

Status nvmlDeviceGetTotalEnergyConsumption(Device device, unsigned long long* out) {
  return with_sensor(device, kPowerQueries, &Readings::power_mw, [&](const Gpu& gpu, const Reading&) {
    const auto mark = mark_of(gpu);
    const double idle = idle_milliwatts(gpu);
    return give(out, (idle * mark.time + std::max(most_milliwatts(gpu) - idle, 0.0) * mark.worked) / 1e9);
  });
}

Status nvmlDeviceGetUtilizationRates(Device device, Utilization* out) {
  return with_whole(device, [&](const Gpu& gpu) {
    return give(out, Utilization{gpu_percent(gpu), between(gpu, gpu.board.readings.memory_percent, 0, 40)});
  });
}

Status nvmlDeviceGetEncoderUtilization(Device device, unsigned* percent, unsigned* period) {
  return video_engine(device, &Readings::encoder_percent, percent, period);
}

Status nvmlDeviceGetDecoderUtilization(Device device, unsigned* percent, unsigned* period) {
  return video_engine(device, &Readings::decoder_percent, percent, period);
}

Status nvmlDeviceGetSamples(Device device, unsigned kind, unsigned long long, unsigned* type, unsigned* count,
                            TimedValue* out) {
  return with_whole(device, [&](const Gpu& gpu) {
    if (kind != kBusySamples) return kNotSupported;
    if (!count || (out && *count == 0)) return kInvalidArgument;
    if (out) *out = {static_cast<unsigned long long>(nanoseconds_on(CLOCK_REALTIME) / 1000), {gpu_percent(gpu)}};
    return give(count, 1) | give(type, FieldValue::kUnsigned);
  });
}

/// As on hardware, the work of an MPS client is its server's.
Status nvmlDeviceGetProcessUtilization(Device device, ProcessUtilization* out, unsigned* count,
                                       unsigned long long since) {
  static struct {
    int pid;
    int64_t worked;
  } seen[std::size(State{}.processes)];
  static bool was_asked[kMaxGpus];
  return with_whole(device, [&](const Gpu& gpu) {
    if (!count) return kInvalidArgument;
    const auto now = nanoseconds_on(CLOCK_REALTIME);
    const Mark start{static_cast<int64_t>(since) * 1000, 0};
    const unsigned room = out ? *count : 0;
    bool& knows_past = was_asked[&gpu - state().gpus];
    *count = 0;
    for_each_process(gpu, kAnyInstance, [&](const Client& process, int pid) {
      auto& last = seen[&process - state().processes];
      const auto worked = process.usage.worked;
      const auto before = last.pid == pid ? last.worked : knows_past ? 0 : worked;
      if (out) last = {pid, worked};
      const auto percent = static_cast<unsigned>(std::lround(100 * Mark{now, worked - before}.load_since(start)));
      if (percent == 0 || process.through_mps || pid == 0) return;
      if (*count < room)
        out[*count] = {
            static_cast<unsigned>(pid), static_cast<unsigned long long>(now / 1000), percent, percent * 2 / 5, 0, 0};
      ++*count;
    });
    knows_past |= out != nullptr;
    return *count > room ? kInsufficientSize : *count ? kSuccess : kNotFound;
  });
}

Status nvmlGpmQueryDeviceSupport(Device device, GpmSupport* out) {
  return with(device, [&](const Gpu& gpu) {
    return out && out->version == kGpmVersion ? give(&out->is_supported, gpu.compute_major >= 9) : kInvalidArgument;
  });
}

Status nvmlGpmSampleAlloc(GpmSample* out) { return give(out, std::calloc(1, sizeof(Counters))); }

SIM_EXPORT Status nvmlGpmSampleFree(GpmSample sample) { return std::free(sample), kSuccess; }

Status nvmlGpmSampleGet(Device device, GpmSample sample) {
  return with(device, [&](const Gpu& gpu) {
    if (!sample) return kInvalidArgument;
    return gpu.compute_major < 9 ? kNotSupported : give(&counters_in(sample), Counters{mark_of(gpu), &gpu, false});
  });
}

Status nvmlGpmMigSampleGet(Device device, unsigned instance, GpmSample sample) {
  return with(device, [&](const Gpu& gpu) {
    if (gpu.compute_major < 9 || !gpu.mig_enabled) return kNotSupported;
    if (!sample || instance >= std::size(gpu.usage.instance_worked)) return kInvalidArgument;
    subscribe_to_instances(gpu);
    return give(&counters_in(sample), Counters{{mark_of(gpu).time, gpu.usage.instance_worked[instance]}, &gpu, true});
  });
}

Status nvmlGpmMetricsGet(GpmQuery* query) {
  if (!query || query->version != kGpmVersion || !query->earlier || !query->later) return kInvalidArgument;
  const auto &earlier = counters_in(query->earlier), &later = counters_in(query->later);
  if (!later.gpu || earlier.gpu != later.gpu || query->count > std::size(query->metrics)) return kInvalidArgument;
  for (auto& metric : std::span(query->metrics, query->count)) {
    metric.status = read_metric(metric, later, later.mark.load_since(earlier.mark));
  }
  return kSuccess;
}
