#pragma once

#include <optional>

#include "host/nvml_signals_abi.h"
#include "host/nvml_usage_abi.h"
#include "nvml/monitor.h"

namespace davit::nvml {

DAVIT_NVML_SIGNALS_FUNCTIONS(DECLARE)
DAVIT_NVML_USAGE_FUNCTIONS(DECLARE)

/// The answers to the queries that only a working GPU can answer.
struct VitalSigns {
  Status status = kSuccess;  ///< their error, if they fail
  std::optional<unsigned long long> throttle_reasons;
  std::optional<unsigned> performance_state;
};
VitalSigns read_vital_signs(Device device);

/// By the newest call that the driver has. Returns false if the GPU has no NVLink fabric.
bool read_fabric(Device device, FabricHealth& fabric);

}  // namespace davit::nvml
