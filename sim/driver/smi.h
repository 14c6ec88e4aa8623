#pragma once

// What the parts of the simulated nvidia-smi share.

#include "host/nvml_signals_abi.h"
#include "host/nvml_usage_abi.h"

namespace davit::nvml {

#define DAVIT_SIM_IMPORT(name, parameters) extern "C" Status name parameters;
DAVIT_NVML_FUNCTIONS(DAVIT_SIM_IMPORT)
DAVIT_NVML_SIGNALS_FUNCTIONS(DAVIT_SIM_IMPORT)
DAVIT_NVML_USAGE_FUNCTIONS(DAVIT_SIM_IMPORT)
extern "C" const char* nvmlErrorString(Status);
extern "C" Status nvmlDeviceGetArchitecture(Device, unsigned*);
extern "C" Status davit_sim_address_of(unsigned index, PciInfo*);

/// `nvidia-smi -q -x` for that many GPUs. Returns the exit status.
int print_xml_report(unsigned count);

}  // namespace davit::nvml
