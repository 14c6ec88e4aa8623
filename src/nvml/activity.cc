#include "nvml/nvml.h"

namespace davit::nvml {
namespace {

void print_running(Device device) {
  const char* separator = "";
  std::printf(R"(,"processes":[)");
  for (const auto* list : {&kComputing, &kMpsClients, &kDrawing}) {
    static Process processes[4096];
    unsigned count = std::size(processes);
    if ((*list)(device, &count, processes) != kSuccess) continue;
    for (const auto& process : std::span(processes, count)) {
      std::printf(R"(%s{"pid":%u,"bytes":%llu,"gpu_instance":%d,"draws":%d})", separator, process.pid,
                  process.bytes == ~0ULL ? 0 : process.bytes, static_cast<int>(process.gpu_instance),
                  list == &kDrawing);
      separator = ",";
    }
  }
  std::putchar(']');
}

/// Of each MIG device, or outside MIG mode of the whole GPU.
void print_memory_in_use(Device device) {
  const char* separator = "";
  const auto print = [&](Device part, int gpu_instance) {
    MemoryV2 memory;
    if (nvmlDeviceGetMemoryInfo_v2(part, &memory) != kSuccess) return;
    std::printf(R"(%s{"bytes":%llu,"gpu_instance":%d})", separator, memory.used, gpu_instance);
    separator = ",";
  };
  std::printf(R"(,"used":[)");
  unsigned is_divided = 0, pending = 0, count = 0;
  if (nvmlDeviceGetMigMode(device, &is_divided, &pending) == kSuccess && is_divided) {
    nvmlDeviceGetMaxMigDeviceCount(device, &count);
  } else {
    print(device, -1);
  }
  for (unsigned index = 0, id = 0; index < count; ++index) {
    if (Device mig = nullptr; nvmlDeviceGetMigDeviceHandleByIndex(device, index, &mig) == kSuccess &&
                              nvmlDeviceGetGpuInstanceId(mig, &id) == kSuccess)
      print(mig, static_cast<int>(id));
  }
  std::putchar(']');
}

}  // namespace

int activity(Words gpus) {
  for (const char* name : gpus) {
    Device device = nullptr;
    if (const auto status = find_gpu(name, &device)) return fail(name, meaning(status));
    unsigned mode = 0;
    nvmlDeviceGetComputeMode(device, &mode);
    std::printf(R"({"compute_mode":%u)", mode);
    print_running(device);
    print_memory_in_use(device);
    end_line();
  }
  return 0;
}

}  // namespace davit::nvml
