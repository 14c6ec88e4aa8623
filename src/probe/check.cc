#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <iterator>

#include "host/cuda_abi.h"
#include "probe/probe.h"

namespace davit::probe {
namespace {

using namespace cuda;

constexpr const char* kAskDoctor = "on the host, run: davit doctor --container ID";
constexpr const char* kReplaceGpu = "take this GPU out of service; on the host, dmesg shows its Xid errors";

/// What CUDA's errors mean for whoever runs the container.
constexpr struct {
  Result result;
  const char* meaning;
  const char* remedy;
} kMeanings[] = {
    {kOutOfMemory, "the GPU's memory is full", "find what holds it with nvidia-smi on the host"},
    {kStubLibrary, "the libcuda that was loaded is the toolkit's stub",
     "take the stubs folder out of LD_LIBRARY_PATH and the linker cache"},
    {kDeviceUnavailable, "the GPU is in exclusive or prohibited mode, and not free",
     "end its other process, or on the host: nvidia-smi -c DEFAULT"},
    {kUncorrectableEcc, "the GPU has an uncorrectable memory error", kReplaceGpu},
    {kJitCompilerNotFound, "the driver's libnvidia-ptxjitcompiler is missing", "install it on the host"},
    {kSystemNotReady, "the NVSwitch fabric is not ready", "start nvidia-fabricmanager on the host"},
    {kDriverMismatch, "the libcuda that was loaded does not match the host's kernel module",
     "remove libcuda from the image; if it has none, reboot the host"},
    {kCompatNotSupported, "the image's forward-compatibility driver does not support this GPU",
     "take /usr/local/cuda/compat out of LD_LIBRARY_PATH"},
};

/// Copies the first word of `text` that is a driver's version.
template <size_t size>
void copy_driver_version(const char* text, char (&version)[size]) {
  for (; *text; ++text) {
    const auto length = std::strspn(text, "0123456789.");
    if (std::strspn(text, "0123456789") == 3 && text[3] == '.' && length < size) {
      std::memcpy(version, text, length);
      return;
    }
  }
}

class Check {
 public:
  Check(const Options& options, Report& report) : options_(options), report_(report) {}

  bool run() {
    if (!load() || !start() || !list() || !meets_minimums()) return false;
    for (int ordinal = 0; options_.launch && ordinal < report_.device_count; ++ordinal) {
      if (!exercise(ordinal)) return false;
    }
    return true;
  }

 private:
#define DAVIT_MEMBER(name, parameters) Result(*name) parameters = nullptr;  // NOLINT(bugprone-macro-parentheses)
  DAVIT_CUDA_FUNCTIONS(DAVIT_MEMBER)

  [[gnu::format(printf, 3, 4)]] bool fail(const char* remedy, const char* format, ...) {
    va_list parts;
    va_start(parts, format);
    std::vsnprintf(report_.cause, sizeof report_.cause, format, parts);
    va_end(parts);
    std::snprintf(report_.remedy, sizeof report_.remedy, "%s", remedy);
    return false;
  }

  void begin(const char* step, int ordinal = -1) {
    if (ordinal < 0) {
      std::snprintf(report_.step, sizeof report_.step, "%s", step);
    } else {
      std::snprintf(report_.step, sizeof report_.step, "%s GPU %d (%s)", step, ordinal, report_.devices[ordinal].uuid);
    }
  }

  bool succeeds(Result result, const char* meaning = "the driver failed", const char* remedy = kAskDoctor) {
    if (result == kSuccess) return true;
    for (const auto& known : kMeanings) {
      if (known.result != result) continue;
      meaning = known.meaning;
      remedy = known.remedy;
    }
    const char* name = nullptr;
    if (cuGetErrorName(result, &name) != kSuccess || !name) name = "CUDA error";
    report_.cuda_error = result;
    return fail(remedy, "%s (%s, %d, while %s)", meaning, name, result, report_.step);
  }

  bool load() {
    begin("loading libcuda");
    if (FILE* module = std::fopen("/proc/driver/nvidia/version", "re")) {
      if (char line[256]; std::fgets(line, sizeof line, module)) copy_driver_version(line, report_.driver);
      std::fclose(module);
    }
    void* library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
      return access("/dev/nvidiactl", F_OK) == 0
                 ? fail("add compute to NVIDIA_DRIVER_CAPABILITIES",
                        "there are GPU devices here, but no CUDA driver: %s", dlerror())
                 : fail("start the container with --gpus, a CDI device or an nvidia.com/gpu limit",
                        "no GPU was given to this container: %s", dlerror());
    }
    const char* missing = nullptr;
    const auto find = [&](const char* name) {
      void* function = dlsym(library, name);
      // Before 11.4 there is only the call that names a MIG device's parent.
      if (!function && std::strcmp(name, "cuDeviceGetUuid_v2") == 0) function = dlsym(library, "cuDeviceGetUuid");
      if (!function) missing = name;
      return function;
    };
#define DAVIT_LOAD(name, parameters) name = reinterpret_cast<decltype(name)>(find(#name));
    DAVIT_CUDA_FUNCTIONS(DAVIT_LOAD)
    if (missing)
      return fail("remove libcuda from the image", "libcuda.so.1 is no CUDA driver of 10 or later: it lacks %s",
                  missing);
    Dl_info origin{};
    if (char path[4096]; dladdr(reinterpret_cast<void*>(cuInit), &origin) && realpath(origin.dli_fname, path)) {
      copy_driver_version(std::strrchr(path, '/'), report_.libcuda);
    }
    if (!report_.driver[0]) std::memcpy(report_.driver, report_.libcuda, sizeof report_.driver);
    cuDriverGetVersion(&report_.cuda_level);
    return true;
  }

  /// Asks the device cgroup without opening a node, which would wake its GPU.
  static bool has_forbidden_node() {
    glob_t nodes{};
    bool forbidden = false;
    glob("/dev/nvidia{ctl,-uvm,[0-9]*}", GLOB_BRACE, nullptr, &nodes);
    for (size_t i = 0; i < nodes.gl_pathc; ++i) forbidden |= access(nodes.gl_pathv[i], R_OK | W_OK) != 0;
    globfree(&nodes);
    return forbidden;
  }

  bool start() {
    begin("starting CUDA");
    const auto result = cuInit(0);
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (result == kNoDevice || result == kInvalidDevice)) {
      char meaning[256];
      std::snprintf(meaning, sizeof meaning, "CUDA finds no GPU with CUDA_VISIBLE_DEVICES=\"%.150s\"", visible);
      return succeeds(result, meaning, "unset it; a container's GPUs are numbered from 0");
    }
    if (result != kSuccess && has_forbidden_node())
      return succeeds(result, "this process may not open the GPU's device nodes");
    if (result == kUnknown && access("/dev/nvidiactl", F_OK) == 0 && access("/dev/nvidia-uvm", F_OK) != 0)
      return succeeds(result, "/dev/nvidia-uvm is missing");
    return succeeds(result, result == kNoDevice ? "CUDA finds no GPU" : "the driver failed");
  }

  bool list() {
    begin("listing the GPUs");
    int count = 0;
    if (!succeeds(cuDeviceGetCount(&count))) return false;
    for (int ordinal = 0; ordinal < count && ordinal < std::ssize(report_.devices); ++ordinal) {
      auto& device = report_.devices[ordinal];
      int id = 0;
      Uuid uuid{};
      size_t memory = 0;
      if (!succeeds(cuDeviceGet(&id, ordinal)) || !succeeds(cuDeviceGetName(device.name, sizeof device.name, id)) ||
          !succeeds(cuDeviceGetUuid_v2(&uuid, id)) || !succeeds(cuDeviceTotalMem_v2(&memory, id)) ||
          !succeeds(cuDeviceGetAttribute(&device.compute_major, kComputeCapabilityMajor, id)) ||
          !succeeds(cuDeviceGetAttribute(&device.compute_minor, kComputeCapabilityMinor, id))) {
        return false;
      }
      device.memory_bytes = memory;
      char* end = stpcpy(device.uuid, std::strstr(device.name, " MIG ") ? "MIG" : "GPU");
      for (int i = 0; i < 16; ++i)
        end += std::snprintf(end, 4, i <= 10 && i != 2 && i % 2 == 0 ? "-%02x" : "%02x", uuid.bytes[i]);
      report_.device_count = ordinal + 1;
    }
    return true;
  }

  bool meets_minimums() {
    if (report_.device_count < options_.min_gpus) {
      return fail(std::getenv("CUDA_VISIBLE_DEVICES") ? "unset CUDA_VISIBLE_DEVICES, or ask for more GPUs"
                                                      : "ask for more GPUs",
                  "%d GPUs are needed, and CUDA finds %d", options_.min_gpus, report_.device_count);
    }
    for (int ordinal = 0; ordinal < report_.device_count; ++ordinal) {
      const auto& device = report_.devices[ordinal];
      if (device.memory_bytes < options_.min_memory_bytes) {
        return fail("run on a larger GPU; nodes have the label nvidia.com/gpu.memory",
                    "%lu MiB are needed, and GPU %d has %lu MiB", (options_.min_memory_bytes + (1 << 20) - 1) >> 20,
                    ordinal, device.memory_bytes >> 20);
      }
      if (device.compute_major != options_.min_compute_major ? device.compute_major < options_.min_compute_major
                                                             : device.compute_minor < options_.min_compute_minor) {
        return fail("run on a newer GPU; nodes have the label nvidia.com/gpu.compute.major",
                    "compute capability %d.%d is needed, and GPU %d has %d.%d", options_.min_compute_major,
                    options_.min_compute_minor, ordinal, device.compute_major, device.compute_minor);
      }
    }
    return true;
  }

  bool exercise(int ordinal) {
    constexpr unsigned kBlockSize = 128;
    uint32_t words[4000];  // not a multiple of the block size, so that the kernel's branch is taken too
    uint32_t count = std::size(words);
    // What an earlier run left in memory must not pass.
    auto seed = static_cast<uint32_t>(std::time(nullptr) * 1024 + ordinal);
    for (uint32_t i = 0; i < count; ++i) words[i] = seed + i;

    int id = 0;
    Handle context = nullptr;
    Handle module = nullptr;
    Handle kernel = nullptr;
    Address buffer = 0;
    void* arguments[] = {&buffer, &count, &seed};
    begin("opening", ordinal);
    if (!succeeds(cuDeviceGet(&id, ordinal)) || !succeeds(cuCtxCreate_v2(&context, 0, id))) return false;
    begin("allocating on", ordinal);
    if (!succeeds(cuMemAlloc_v2(&buffer, sizeof words)) || !succeeds(cuMemcpyHtoD_v2(buffer, words, sizeof words)))
      return false;
    begin("compiling a kernel for", ordinal);
    if (!succeeds(cuModuleLoadData(&module, kKernelPtx)) ||
        !succeeds(cuModuleGetFunction(&kernel, module, kKernelName)))
      return false;
    begin("running a kernel on", ordinal);
    const unsigned blocks = (count + kBlockSize - 1) / kBlockSize;
    if (!succeeds(cuLaunchKernel(kernel, blocks, 1, 1, kBlockSize, 1, 1, 0, nullptr, arguments, nullptr)) ||
        !succeeds(cuCtxSynchronize()) || !succeeds(cuMemcpyDtoH_v2(words, buffer, sizeof words))) {
      return false;
    }
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t expected = ((seed + i) * 2654435761U + seed) ^ i;
      if (words[i] == expected) continue;
      return fail(kReplaceGpu, "the result is wrong: word %u is %08x, not %08x (while %s)", i, words[i], expected,
                  report_.step);
    }
    begin("closing", ordinal);
    return succeeds(cuMemFree_v2(buffer)) && succeeds(cuCtxDestroy_v2(context));
  }

  const Options& options_;
  Report& report_;
};

}  // namespace

bool check_gpus(const Options& options, Report& report) {
  // The workload's own settings must not forbid this kernel, and it must leave nothing in the image.
  unsetenv("CUDA_DISABLE_PTX_JIT");
  setenv("CUDA_CACHE_DISABLE", "1", 1);
  return Check(options, report).run();
}

}  // namespace davit::probe
