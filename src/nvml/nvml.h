#pragma once

// Calling the loaded library, and printing JSON with nothing of the C++ runtime.

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <ctime>
#include <span>
#include <string_view>
#include <type_traits>

#include "host/nvml_abi.h"

namespace davit::nvml {

inline void* library = nullptr;

/// kGpuIsLost or kResetRequired, if a call on a GPU's handle has said so since this thread last cleared it. NVML
/// answers some calls from memory even for a lost GPU, so no single call can be relied on.
inline thread_local Status distress = kSuccess;

inline void note_distress(Status status) {
  if (status == kGpuIsLost || (status == kResetRequired && distress != kGpuIsLost)) distress = status;
}

/// A function that an older driver lacks fails like any other unsupported query.
template <typename Signature>
struct Function;
template <typename... Parameters>
struct Function<Status(Parameters...)> {
  const char* name;
  Status operator()(Parameters... arguments) const {
    auto* function = reinterpret_cast<Status (*)(Parameters...)>(dlsym(library, name));
    const Status status = function ? function(arguments...) : kFunctionNotFound;
    if constexpr ((std::is_same_v<Parameters, Device> || ...)) note_distress(status);
    return status;
  }
};
#define DECLARE(name, parameters) \
  constexpr Function<Status parameters> name{#name};  // NOLINT(bugprone-macro-parentheses)
DAVIT_NVML_FUNCTIONS(DECLARE)

/// The handle of the GPU that `name` stands for: UUID@ADDRESS, or the UUID alone for a GPU that is not on the PCI bus.
Status find_gpu(const char* name, Device* device);

inline std::string_view uuid_in(std::string_view name) { return {name.data(), std::min(name.find('@'), name.size())}; }

/// Returns whether the call itself succeeded. Each field has a status of its own.
bool read_fields(Device device, std::span<FieldValue> fields);

/// One kind of a GPU's processes. Driver 470 has only the older call, which fills the same struct.
struct ProcessList {
  Function<Status(Device, unsigned*, Process*)> newer, older;
  Status operator()(Device device, unsigned* count, Process* processes) const {
    // In drivers 535.43 to 535.86, which these symbols tell apart, the newer call fills a longer struct.
    const bool is_longer = dlsym(library, "nvmlDeviceGetConfComputeMemSizeInfo") &&
                           !dlsym(library, "nvmlDeviceGetRunningProcessDetailList");
    const auto status = is_longer ? kFunctionNotFound : newer(device, count, processes);
    return status == kFunctionNotFound ? older(device, count, processes) : status;
  }
};
inline constexpr ProcessList kComputing{nvmlDeviceGetComputeRunningProcesses_v3,
                                        {"nvmlDeviceGetComputeRunningProcesses_v2"}};
inline constexpr ProcessList kDrawing{nvmlDeviceGetGraphicsRunningProcesses_v3,
                                      {"nvmlDeviceGetGraphicsRunningProcesses_v2"}};
inline constexpr ProcessList kMpsClients{nvmlDeviceGetMPSComputeRunningProcesses_v3,
                                         {"nvmlDeviceGetMPSComputeRunningProcesses_v2"}};

template <typename Char>
void print_text(const Char* text, std::FILE* out = stdout) {
  std::fputc('"', out);
  for (; *text; ++text) {
    const auto code = static_cast<unsigned>(*text) & 0xffff;
    std::fprintf(out, code < 0x20 || code > 0x7e || code == '"' || code == '\\' ? "\\u%04x" : "%c",
                 code >= 0xd800 ? '?' : code);
  }
  std::fputc('"', out);
}

inline void print_field(const char* key, const char* text) {
  std::printf(",\"%s\":", key);
  print_text(text);
}

inline void end_line() {
  std::puts("}");
  std::fflush(stdout);
}

inline int fail(const char* what, const char* why) {
  char text[1024];
  std::snprintf(text, sizeof text, "%s: %s", what, why);
  std::printf("{\"error\":");
  print_text(text);
  end_line();
  return 1;
}

inline const char* meaning(Status status) {
  if (status == kGpuIsLost) return "it has fallen off the bus";
  const auto describe = reinterpret_cast<const char* (*)(Status)>(dlsym(library, "nvmlErrorString"));
  return describe ? describe(status) : "unknown error";
}

inline unsigned number_in(std::string_view text) {
  unsigned number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

inline long monotonic_ms() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

using Words = std::span<char*>;

/// The GPUs with those indices, or else all.
int inventory(Words words);
/// For each GPU, its compute mode, its processes and its memory in use.
int activity(Words gpus);
/// For each GPU, its MIG mode, profiles and instances.
int mig_state(Words gpus);
/// Makes changes in order, with a line for each, until one fails.
int change(Words words);
/// INTERVAL_MS GPU...: samples and events, for as long as it lives.
int monitor(Words words);
/// With libcuda: `work MILLISECONDS` or `host MIB` on the first device, or `peers MIB` between all.
int exercise(Words words);
int vgpu_names(Words ids);
int wsl_stores(Words words);

}  // namespace davit::nvml
