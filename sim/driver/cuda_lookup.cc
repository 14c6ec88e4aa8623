// libcuda on simulated silicon: finding a function by its name without a suffix, and a version of CUDA.

#include <cstring>

#include "driver/cuda.h"

using namespace davit::cuda;

namespace {

struct Form {
  const char* name;
  void* function;
  int since;
  bool per_thread;
};

#define FORM(name, since, per_thread) {#name, reinterpret_cast<void*>(name), since, per_thread},
#define PLAIN(name, parameters, since) FORM(name, since, false)
#define TWINS(name, parameters, since) FORM(name, 0, false) FORM(name##_ptsz, since, true)
#define ANY(name, parameters) FORM(name, 0, false)
const Form kForms[] = {DAVIT_STREAM_HOOKS(TWINS) DAVIT_PLAIN_HOOKS(PLAIN) DAVIT_LIMIT_CALLS(PLAIN)
                           DAVIT_TENANT_CALLS(PLAIN) DAVIT_CUDA_FUNCTIONS(ANY) ANY(cuGetExportTable, )};

}  // namespace

SIM_EXPORT Result cuGetProcAddress_v2(const char* name, void** out, int version, uint64_t flags, int* status) {
  const Form* newest = nullptr;
  const size_t length = std::strlen(name);
  for (const auto& form : kForms) {
    const bool is_named =
        std::strncmp(form.name, name, length) == 0 && (form.name[length] == '\0' || form.name[length] == '_');
    if (!is_named || form.since > version || (form.per_thread && flags != kPerThreadStream)) continue;
    if (!newest || form.since > newest->since) newest = &form;
  }
  *out = newest ? newest->function : nullptr;
  if (status) *status = newest ? 0 : 1;
  return kSuccess;
}

SIM_EXPORT Result cuGetProcAddress(const char* name, void** out, int version, uint64_t flags) {
  cuGetProcAddress_v2(name, out, version, flags, nullptr);
  return *out ? kSuccess : kNotFound;
}

/// The private interfaces that NVIDIA's CUDA runtime needs in order to start are not simulated.
SIM_EXPORT Result cuGetExportTable(const void**, const Uuid*) { return kNotFound; }
