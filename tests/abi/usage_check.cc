#include "check.h"
#include "host/nvml_usage_abi.h"

namespace davit::nvml {

DAVIT_NVML_USAGE_FUNCTIONS(CHECK)
#define CHECK_USAGE_FIELD(ours, id, theirs) static_assert((id) == NVML_FI_DEV_##theirs);
DAVIT_NVML_USAGE_FIELDS(CHECK_USAGE_FIELD)
DAVIT_NVML_EXTRA_FIELDS(CHECK_USAGE_FIELD)
#define CHECK_GPM_METRIC(ours, id, theirs) static_assert((id) == NVML_GPM_METRIC_##theirs);
DAVIT_NVML_GPM_METRICS(CHECK_GPM_METRIC)

static_assert(kSmClock == NVML_CLOCK_SM && kMemoryClock == NVML_CLOCK_MEM && kVideoClock == NVML_CLOCK_VIDEO);
static_assert(kDieSensor == NVML_TEMPERATURE_GPU && kBusySamples == NVML_GPU_UTILIZATION_SAMPLES);
static_assert(kPcieSent == NVML_PCIE_UTIL_TX_BYTES && kPcieReceived == NVML_PCIE_UTIL_RX_BYTES);
static_assert(kOemInforom == NVML_INFOROM_OEM && kEccInforom == NVML_INFOROM_ECC &&
              kPowerInforom == NVML_INFOROM_POWER);
static_assert(kSlowestState == NVML_PSTATE_15);
static_assert(kMemoryTemperatureField == NVML_FI_DEV_MEMORY_TEMP);
static_assert(kNvLinkSentField == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX);
static_assert(kNvLinkReceivedField == NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX);
static_assert(kGpmVersion == NVML_GPM_METRICS_GET_VERSION);
static_assert(kGpmVersion == NVML_GPM_SUPPORT_VERSION);
static_assert(offsetof(Utilization, memory) == offsetof(nvmlUtilization_t, memory));
static_assert(offsetof(TimedValue, narrow) == offsetof(nvmlSample_t, sampleValue));
static_assert(offsetof(ProcessUtilization, microseconds) == offsetof(nvmlProcessUtilizationSample_t, timeStamp));
static_assert(offsetof(ProcessUtilization, multiprocessors) == offsetof(nvmlProcessUtilizationSample_t, smUtil));
static_assert(offsetof(GpmQuery, later) == offsetof(nvmlGpmMetricsGet_t, sample2));
static_assert(offsetof(GpmQuery, metrics) == offsetof(nvmlGpmMetricsGet_t, metrics));
static_assert(sizeof(GpmQuery::Metric) == sizeof(nvmlGpmMetric_t));
static_assert(offsetof(GpmQuery::Metric, value) == offsetof(nvmlGpmMetric_t, value));

}  // namespace davit::nvml
