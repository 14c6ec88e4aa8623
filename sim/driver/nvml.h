#pragma once

// What the parts of the simulated NVML share.

#include <cstdio>
#include <cstdlib>

#include "driver/silicon.h"
#include "host/nvml_usage_abi.h"

namespace davit::nvml {

struct OpaqueDevice {
  sim::Gpu* gpu;
  const sim::MigDevice* mig;
};

}  // namespace davit::nvml

namespace davit::sim {

using namespace nvml;

Status check(Device device);

struct UsageField {
#define DAVIT_SIM_FIELD_ID(ours, id, theirs) static constexpr unsigned ours = id;
  DAVIT_NVML_USAGE_FIELDS(DAVIT_SIM_FIELD_ID)
};

Status read_signals_field(Device device, FieldValue& field);
Status read_usage_field(Device device, FieldValue& field);

/// Renews the handles that follow a GPU's own.
void list_mig_devices(Device parent);

/// Runs `query` on a handle that is valid and alive.
template <typename Query>
Status with(Device device, const Query& query) {
  const auto status = check(device);
  return status == kSuccess ? query(*device->gpu) : status;
}

/// The error with which that group of queries fails on the GPU, if it does.
inline Status failure_of(const Gpu& gpu, Queries group) {
  const auto& symptoms = gpu.signals.symptoms;
  return !(symptoms.failing_queries & group) ? kSuccess
         : symptoms.failing_status           ? symptoms.failing_status
                                             : kGpuIsLost;
}

/// For a query that goes to the silicon, and so can fail while the handle still works.
template <typename Query>
Status with(Device device, Queries group, const Query& query) {
  return with(device, [&](Gpu& gpu) {
    const auto status = failure_of(gpu, group);
    return status == kSuccess ? query(gpu) : status;
  });
}

/// 550 for driver 550.163.01.
inline long driver_branch() { return std::strtol(state().driver_version, nullptr, 10); }

template <typename Value, typename Given>
Status give(Value* out, Given value) {
  if (!out) return kInvalidArgument;
  *out = static_cast<Value>(value);
  return kSuccess;
}

template <typename... Parts>
Status give_text(char* out, unsigned size, const char* format, Parts... parts) {
  if (!out) return kInvalidArgument;
  return std::snprintf(out, size, format, parts...) < static_cast<int>(size) ? kSuccess : kInsufficientSize;
}

}  // namespace davit::sim

using davit::nvml::Status;
using namespace davit::sim;

// So that a definition that strays from davit's declaration does not compile.
#define DAVIT_SIM_DECLARE_NVML(name, parameters) SIM_EXPORT Status name parameters;
DAVIT_NVML_FUNCTIONS(DAVIT_SIM_DECLARE_NVML)
