// A tenant for the tests and the benchmark: it takes GPU memory and time as its arguments say, and prints what it got.
// It uses only the driver's public calls, so it works on a real one too.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string_view>

#include "tenant_abi.h"

using namespace davit::cuda;

#define ALL_CALLS(F) DAVIT_TENANT_CALLS(F) DAVIT_STREAM_HOOKS(F) DAVIT_PLAIN_HOOKS(F) DAVIT_LIMIT_CALLS(F)

// NOLINTBEGIN(bugprone-macro-parentheses)
#ifdef LINKED
#define DECLARE(name, parameters, since) extern "C" Result name parameters;
#else
#define DECLARE(name, parameters, since) static Result(*name) parameters;
#endif
ALL_CALLS(DECLARE)
// NOLINTEND(bugprone-macro-parentheses)

namespace {

constexpr size_t kMiB = 1 << 20;
constexpr int kFloat = 0x20;

/// By GPU_LOAD_LOOKUP: `dlsym`, or as the CUDA runtime does, `proc` or `per-thread`.
bool find_calls() {
#ifndef LINKED
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!driver) return std::puts(dlerror()) < 0;
  const char* variable = std::getenv("GPU_LOAD_LOOKUP");
  const std::string_view lookup = variable ? variable : "dlsym";
  auto ask = reinterpret_cast<decltype(cuGetProcAddress_v2)>(dlsym(driver, "cuGetProcAddress_v2"));
  if (ask) ask("cuGetProcAddress", reinterpret_cast<void**>(&ask), 12000, 0, nullptr);
  const auto find = [&](const char* symbol, int since) {
    char name[64];
    std::snprintf(name, sizeof name, "%.*s", static_cast<int>(std::strcspn(symbol, "_")), symbol);
    void* function = nullptr;
    if (lookup == "dlsym" || !ask) return dlsym(driver, symbol);
    ask(name, &function, since, lookup == "per-thread" ? kPerThreadStream : 0, nullptr);
    return function;
  };
#define FIND(name, parameters, since) name = reinterpret_cast<decltype(name)>(find(#name, since));
  ALL_CALLS(FIND)
#endif
  return true;
}

double now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

Handle context;

/// The last allocation, and how to free it.
Address address;
Handle array;
size_t mapped_size;
Result (*free_last)();

Result allocate_from_own_pool(size_t size) {
  static Handle pool;
  const PoolProperties properties{1, 0, {kOnDevice, 0}, {}};
  uint64_t keep_all = UINT64_MAX;
  if (!pool && cuMemPoolCreate(&pool, &properties) == kSuccess)
    cuMemPoolSetAttribute(pool, kPoolReleaseThreshold, &keep_all);
  return cuMemAllocFromPoolAsync(&address, size, pool, nullptr);
}

Result allocate_from_managed_pool(size_t size) {
  Handle pool = nullptr;
  Location anywhere{};
  const auto result = cuMemGetDefaultMemPool(&pool, &anywhere, kManagedAllocation);
  return result == kSuccess ? cuMemAllocFromPoolAsync(&address, size, pool, nullptr) : result;
}

/// The handle goes at once, as is usual; the mapping keeps the memory.
Result allocate_virtual(size_t size) {
  const AllocationProperties properties{1, 0, {kOnDevice, 0}, {}};
  Address handle = 0;
  if (const auto result = cuMemCreate(&handle, size, &properties, 0)) return result;
  cuMemAddressReserve(&address, mapped_size = size, 0, 0, 0);
  return cuMemMap(address, size, 0, handle, 0) | cuMemRelease(handle);
}

/// As PyTorch captures: in global mode, which forbids most other calls meanwhile.
Result allocate_in_graph(size_t size) {
  Handle stream = nullptr, graph = nullptr, executable = nullptr;
  if (const auto result = cuStreamCreate(&stream, 1)) return result;
  if (const auto result = cuStreamBeginCapture_v2(stream, 0)) return result;
  const auto allocated = cuMemAllocAsync(&address, size, stream);
  if (const auto ended = cuStreamEndCapture(stream, &graph); allocated || ended) return allocated ? allocated : ended;
  if (const auto result = cuGraphInstantiateWithFlags(&executable, graph, 0)) return result;
  const auto result = cuGraphLaunch(executable, stream);
  return result == kSuccess ? cuStreamSynchronize(stream) : result;
}

/// -1 if `way` is none.
Result allocate(std::string_view way, size_t mib) {
  size_t pitch = 0;
  const ArrayShape2d flat{1024, 256 * mib, kFloat, 1};
  const ArrayShape solid{1024, 256, mib, kFloat, 1, 0};
  const auto by = [](Result result, Result (*free)()) {
    return result == kSuccess ? (free_last = free, result) : result;
  };
  const auto plainly = [] { return cuMemFree_v2(address); };
  const auto in_order = [] { return cuMemFreeAsync(address, nullptr); };
  const auto as_array = [] { return cuArrayDestroy(array); };
  if (way == "plain") return by(cuMemAlloc_v2(&address, mib * kMiB), plainly);
  if (way == "managed") return by(cuMemAllocManaged(&address, mib * kMiB, 1), plainly);
  if (way == "pitched") return by(cuMemAllocPitch_v2(&address, &pitch, 600, 1024 * mib, 4), plainly);
  if (way == "async") return by(cuMemAllocAsync(&address, mib * kMiB, nullptr), in_order);
  if (way == "pool") return by(allocate_from_own_pool(mib * kMiB), in_order);
  if (way == "managed-pool") return by(allocate_from_managed_pool(mib * kMiB), in_order);
  if (way == "graph")
    return by(allocate_in_graph(mib * kMiB), [] { return cuMemFree_v2(address) | cuDeviceGraphMemTrim(0); });
  if (way == "virtual") return by(allocate_virtual(mib * kMiB), [] { return cuMemUnmap(address, mapped_size); });
  if (way == "array") return by(cuArrayCreate_v2(&array, &flat), as_array);
  if (way == "array3d") return by(cuArray3DCreate_v2(&array, &solid), as_array);
  if (way == "mipmap")
    return by(cuMipmappedArrayCreate(&array, &solid, 1), [] { return cuMipmappedArrayDestroy(array); });
  return -1;
}

/// Four threads take blocks of `mib` until each is refused.
void fill(size_t mib) {
  static size_t size, count;
  size = mib * kMiB;
  const auto take = [](void*) -> void* {
    cuCtxSetCurrent(context);
    for (Address block = 0; cuMemAlloc_v2(&block, size) == kSuccess;) __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    return nullptr;
  };
  pthread_t threads[4];
  for (auto& thread : threads) pthread_create(&thread, nullptr, take, nullptr);
  for (const auto& thread : threads) pthread_join(thread, nullptr);
  std::printf("filled %zu\n", count);
}

/// Loads a module of that PTX, whose kernel is `run`.
Handle load_kernel(const char* ptx) {
  char text[1024];
  std::snprintf(text, sizeof text, ".version 6.3\n.target sm_70\n.address_size 64\n%s", ptx);
  Handle module = nullptr, kernel = nullptr;
  if (cuModuleLoadData(&module, text) != kSuccess || cuModuleGetFunction(&kernel, module, "run") != kSuccess)
    std::exit(3);
  return kernel;
}

/// A kernel that keeps the GPU for that long, by the GPU's own clock.
Handle kernel_of(long nanoseconds) {
  char ptx[512];
  std::snprintf(ptx, sizeof ptx, R"(.visible .entry run() {
    .reg .u64 %%end, %%now; .reg .pred %%early;
    mov.u64 %%end, %%globaltimer; add.u64 %%end, %%end, %ld;
    WAIT: mov.u64 %%now, %%globaltimer; setp.ge.u64 %%early, %%end, %%now; @%%early bra WAIT;
    ret; })",
                nanoseconds);
  return load_kernel(ptx);
}

/// A module's variables take memory that no call to allocate asks for, as its code does.
Result load_code(long mib) {
  char ptx[128];
  std::snprintf(ptx, sizeof ptx, ".visible .global .b8 table[%zu];\n.visible .entry run() { ret; }", mib * kMiB);
  return load_kernel(ptx), kSuccess;
}

/// One of two ranks whose kernels wait for each other at each step, as a collective's do. They meet in /tmp/meeting.
/// Rank 1 comes a second late to the second step.
Result run_rank(long rank) {
  constexpr size_t kPageSize = 4096;
  constexpr unsigned kLateStep = 2, kSteps = 12, kMapped = 2;
  const int file = open("/tmp/meeting", O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, kPageSize) != 0) return kInvalidValue;
  auto* steps = static_cast<unsigned*>(mmap(nullptr, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  if (const auto result = cuMemHostRegister_v2(steps, kPageSize, kMapped)) return result;
  auto* kernel = load_kernel(R"(.visible .entry run(.param .u64 own, .param .u64 peer, .param .u32 step) {
    .reg .u64 %own, %peer; .reg .u32 %step, %seen; .reg .pred %met;
    ld.param.u64 %own, [own]; ld.param.u64 %peer, [peer]; ld.param.u32 %step, [step];
    st.volatile.global.u32 [%own], %step;
    WAIT: ld.volatile.global.u32 %seen, [%peer]; setp.ge.u32 %met, %seen, %step; @%met bra MET; bra WAIT;
    MET: ret; })");
  unsigned *own = &steps[rank != 0], *peer = &steps[rank == 0];
  double longest = 0;
  Result result = kSuccess;
  for (unsigned step = 1; step <= kSteps && longest < 2 && result == kSuccess; ++step) {
    if (step == kLateStep && rank != 0) sleep(1);
    const double start = now();
    void* arguments[] = {&own, &peer, &step};
    result = cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr) | cuCtxSynchronize();
    if (step > kLateStep && now() - start > longest) longest = now() - start;
  }
  *own = UINT32_MAX;
  if (result == kSuccess) std::printf("longest step %.0f ms\n", longest * 1000);
  return result;
}

void launch(Handle kernel) {
  void* no_arguments = nullptr;
  if (cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, &no_arguments, nullptr) != kSuccess) std::exit(3);
}

void keep_busy(long microseconds) {
  constexpr double kSeconds = 5;
  auto* kernel = kernel_of(microseconds * 1000);
  const double start = now();
  long launches = 0;
  for (; now() < start + kSeconds; ++launches) launch(kernel);
  cuCtxSynchronize();
  std::printf("busy %.0f%%\n", static_cast<double>(launches * microseconds) / 1e4 / (now() - start));
}

/// Until it is killed or its GPU fails, it keeps the GPU for that part of the time. With 0 it only keeps its memory.
void work(long percent) {
  constexpr double kPeriod = 0.05;
  std::puts("working");
  if (percent == 0)
    for (;;) pause();
  auto* kernel = kernel_of(static_cast<long>(kPeriod * 1e7) * percent);
  for (double due = now();; due += kPeriod) {
    if (const double early = due - now(); early > 0) usleep(static_cast<unsigned>(early * 1e6));
    if (now() > due + 1) due = now();
    launch(kernel);
  }
}

/// The least of many short runs, which leaves out what else the machine does.
template <typename Action>
void time_calls(const char* name, const Action& action) {
  constexpr int kCalls = 2000;
  double least = 1;
  for (int run = 0; run < 500; ++run) {
    const double start = now();
    for (int call = 0; call < kCalls; ++call) action();
    if (const double took = now() - start; took < least) least = took;
  }
  std::printf("%s %.1f ns\n", name, least / kCalls * 1e9);
}

Result open_context() {
  const auto result = cuDevicePrimaryCtxRetain(&context, 0);
  return result == kSuccess ? cuCtxSetCurrent(context) : result;
}

Result obey(std::string_view word, long number) {
  size_t free = 0, total = 0, size = 0;
  int count = 0;
  if (word == "free") return free_last ? free_last() | cuCtxSynchronize() : kInvalidValue;
  if (word == "reset") return cuDevicePrimaryCtxReset_v2(0) | open_context();
  if (word == "free13") return free_last ? free_last() | cuCtxSynchronize_v2(context) : kInvalidValue;
  if (Handle green = nullptr, view = nullptr; word == "green") {
    const auto result = cuGreenCtxCreate(&green, nullptr, 0, 1);
    return result == kSuccess && cuCtxFromGreenCtx(&view, green) == kSuccess ? cuCtxSetCurrent(view) : kInvalidValue;
  }
  if (word == "info") {
    const auto result = cuMemGetInfo_v2(&free, &total) | cuDeviceTotalMem_v2(&size, 0) |
                        cuDeviceGetAttribute(&count, kMultiprocessors, 0);
    std::printf("%zu MiB free of %zu, device %zu, %d multiprocessors\n", free / kMiB, total / kMiB, size / kMiB, count);
    return result;
  }
  if (word == "hold") {
    std::puts("holding");
    Result result = kSuccess;
    while ((result = cuCtxSynchronize()) == kSuccess) usleep(100'000);
    return result;
  }
  if (Dl_info next{}; word == "next")
    return dladdr(dlsym(RTLD_NEXT, "cuMemAlloc_v2"), &next), std::puts(next.dli_fname) < 0;
  if (word == "pause") return std::puts("paused"), std::getchar(), kSuccess;
  if (word == "code") return load_code(number);
  if (word == "rank") return run_rank(number);
  if (word == "fill") return fill(number), kSuccess;
  if (word == "busy") return keep_busy(number), kSuccess;
  if (word == "work") return work(number), kSuccess;
  if (word != "time") return allocate(word, number);
  auto* kernel = load_kernel(".visible .entry run() { ret; }");
  time_calls("allocate and free", [] { cuMemAlloc_v2(&address, 256), cuMemFree_v2(address); });
  time_calls("launch", [&] { launch(kernel); });
  return kSuccess;
}

}  // namespace

// gpu-load WORD[=NUMBER]...: a way of allocating with its MiB, or free, free13 (as CUDA 13 waits), green, reset, info,
// hold, pause, next, code=MIB, fill=MIB, busy=MICROSECONDS, work=PERCENT, rank=0|1 or time
int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (!find_calls()) return 1;
  auto result = cuInit(0);
  if (result == kSuccess) result = open_context();
  if (result != kSuccess) return std::printf("no context: error %d\n", result) > 0;
  for (int i = 1; i < argc; ++i) {
    const auto length = std::strcspn(argv[i], "=");
    result = obey({argv[i], length}, argv[i][length] ? std::atol(argv[i] + length + 1) : 0);
    if (result != kSuccess) std::printf("%s: error %d\n", argv[i], result);
  }
  return 0;
}
