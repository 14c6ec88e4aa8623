#pragma once

// The driver's own functions, behind those that this library exports.

#include <atomic>

#include "limit/abi.h"

#define LIMIT_EXPORT extern "C" __attribute__((visibility("default")))

namespace davit::limit {

using namespace cuda;

/// Null while the process has not loaded the driver, or if the driver is too old for it.
void* find_in_driver(const char* name);

template <typename Signature>
struct Real;
template <typename... Parameters>
struct Real<Result(Parameters...)> {
  const char* name;
  std::atomic<void*> address = nullptr;

  Result operator()(Parameters... arguments) {
    void* found = address.load(std::memory_order_relaxed);
    if (!found) address = found = find_in_driver(name);
    return found ? reinterpret_cast<Result (*)(Parameters...)>(found)(arguments...) : kNotInitialized;
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DAVIT_REAL(name, parameters, since) inline constinit Real<Result parameters> name{#name};
#define DAVIT_REAL_TWINS(name, parameters, since) \
  DAVIT_REAL(name, parameters, since) DAVIT_REAL(name##_ptsz, parameters, since)
namespace real {
DAVIT_STREAM_HOOKS(DAVIT_REAL_TWINS)
DAVIT_PLAIN_HOOKS(DAVIT_REAL)
DAVIT_NVML_HOOKS(DAVIT_REAL)
DAVIT_LIMIT_CALLS(DAVIT_REAL)
DAVIT_REAL(nvmlInit_v2, (), 0)
DAVIT_REAL(nvmlDeviceGetUUID, (nvml::Device, char*, unsigned), 0)
DAVIT_REAL(nvmlDeviceGetHandleByUUID, (const char*, nvml::Device*), 0)
DAVIT_REAL(nvmlDeviceGetComputeRunningProcesses_v3, (nvml::Device, unsigned*, nvml::Process*), 0)
}  // namespace real

// So that a definition that strays from the list does not compile.
#define DAVIT_HOOK(name, parameters, since) LIMIT_EXPORT Result name parameters;
#define DAVIT_HOOK_TWINS(name, parameters, since) \
  DAVIT_HOOK(name, parameters, since) DAVIT_HOOK(name##_ptsz, parameters, since)
DAVIT_STREAM_HOOKS(DAVIT_HOOK_TWINS)
DAVIT_PLAIN_HOOKS(DAVIT_HOOK)
DAVIT_NVML_HOOKS(DAVIT_HOOK)
// NOLINTEND(bugprone-macro-parentheses)

/// While any thread captures a graph, the driver forbids many calls and fails the capture for them. This lifts the ban
/// for the calls that the library adds.
class RelaxedCapture {
 public:
  RelaxedCapture() { real::cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { real::cuThreadExchangeStreamCaptureMode(&mode_); }

 private:
  int mode_ = kRelaxedCapture;
};

/// Also true for a stream that cannot be used now, so that the driver gives the program its own error.
inline bool is_capturing(Handle stream) {
  int status = 0;
  return real::cuStreamIsCapturing(stream, &status) != kSuccess || status != 0;
}

/// What a NAME_ptsz call means by `stream`.
inline Handle per_thread(Handle stream) {
  return stream ? stream : reinterpret_cast<Handle>(kPerThreadStream);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace davit::limit
