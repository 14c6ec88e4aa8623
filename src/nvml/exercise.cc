// The tests of `davit validate`. Here the loaded library is libcuda. Work is bounded by time, not by amount, so that it
// suits a GPU of any size and speed. Each step is announced, so that a hang or a crash can be placed.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <ctime>

#include "host/cuda_exercise_abi.h"
#include "nvml/kernels.h"
#include "nvml/nvml.h"

namespace davit::nvml {
namespace {

using cuda::Address;
using cuda::Handle;
using cuda::Result;
using cuda::Uuid;

DAVIT_CUDA_FUNCTIONS(DECLARE)
DAVIT_CUDA_EXERCISE_FUNCTIONS(DECLARE)

constexpr size_t kMebibyte = 1 << 20;
constexpr int kMostPeers = 8;

template <typename... Parts>
[[noreturn]] void give_up(const char* format, Parts... parts) {
  char text[256];
  std::snprintf(text, sizeof text, format, parts...);
  std::printf("{\"error\":");
  print_text(text);
  end_line();
  std::_Exit(1);
}

/// Unlike an error of CUDA's, which a busy GPU can give too, this proves a fault.
template <typename... Parts>
[[noreturn]] void found_wrong_data(const char* format, Parts... parts) {
  std::puts(R"({"wrong_data":true})");
  give_up(format, parts...);
}

void must(Result result) {
  if (result == cuda::kSuccess) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  give_up("%s (%d)", name ? name : "a CUDA error", result);
}

void announce(const char* step, int from = 0, int to = 0) {
  std::printf(R"({"step":"%s","from":%d,"to":%d)", step, from, to);
  end_line();
}

Handle open_device(int ordinal) {
  int device = 0;
  Handle context = nullptr;
  must(cuDeviceGet(&device, ordinal));
  must(cuCtxCreate_v2(&context, 0, device));
  return context;
}

Address allocate(size_t bytes) {
  Address address = 0;
  must(cuMemAlloc_v2(&address, bytes));
  return address;
}

uint32_t* allocate_pinned(size_t bytes) {
  void* words = nullptr;
  must(cuMemAllocHost_v2(&words, bytes));
  return static_cast<uint32_t*>(words);
}

class Kernel {
 public:
  explicit Kernel(const char* ptx) {
    must(cuModuleLoadData(&module_, ptx));
    must(cuModuleGetFunction(&function_, module_, "run"));
  }
  Kernel(const Kernel&) = delete;
  ~Kernel() { cuModuleUnload(module_); }

  template <typename... Arguments>
  void run(size_t threads, Arguments... values) const {
    void* arguments[] = {&values...};
    must(cuLaunchKernel(function_, threads / kBlockThreads, 1, 1, kBlockThreads, 1, 1, 0, nullptr, arguments, nullptr));
    must(cuCtxSynchronize());
  }

 private:
  Handle module_ = nullptr;
  Handle function_ = nullptr;
};

/// The grid doubles until it fills any GPU, and then the threads' work does.
void check_computation(long budget_ms) {
  constexpr size_t kMostThreads = 1 << 20;
  constexpr uint32_t kMostRounds = 1 << 15;
  announce("the computation");
  const Kernel kernel(kChurnPtx);
  auto* results = allocate_pinned(kMostThreads * 4);
  const Address buffer = allocate(kMostThreads * 4);
  const long end = monotonic_ms() + budget_ms;
  unsigned long long steps = 0;
  size_t threads = kBlockThreads;
  for (uint32_t rounds = 64, seed = std::time(nullptr); steps == 0 || monotonic_ms() < end; seed += kBlockThreads) {
    const long began = monotonic_ms();
    kernel.run(threads, buffer, seed, rounds);
    must(cuMemcpyDtoH_v2(results, buffer, threads * 4));
    uint32_t expected[kBlockThreads];
    for (uint32_t lane = 0; lane < kBlockThreads; ++lane) expected[lane] = churn(lane, seed, rounds);
    for (size_t i = 0; i < threads; ++i) {
      if (results[i] != expected[i % kBlockThreads])
        found_wrong_data("thread %zu got %08x, not %08x", i, results[i], expected[i % kBlockThreads]);
    }
    steps += threads * rounds;
    if (monotonic_ms() - began > budget_ms / 8) continue;
    if (threads == kMostThreads) rounds = std::min(rounds * 2, kMostRounds);
    threads = std::min(threads * 2, kMostThreads);
  }
  must(cuMemFree_v2(buffer));
  std::printf(R"({"computed_steps":%llu)", steps);
  end_line();
}

/// All of the memory is written before any is read back, so that caches cannot stand in for it.
void check_memory(long budget_ms) {
  constexpr size_t kLargestBlock = 1024 * kMebibyte;
  constexpr size_t kLeftFree = 256 * kMebibyte;
  announce("the memory test");
  const Kernel kernel(kMarchPtx);
  const Address found = allocate(8);
  Address wrong = 0;
  must(cuMemcpyHtoD_v2(found, &wrong, 8));
  struct Block {
    Address address;
    size_t bytes;
  } blocks[1024];
  size_t count = 0;
  size_t covered = 0;
  int answer = 0;  // on a Jetson the memory is the host's
  const bool is_integrated = cuDeviceGetAttribute(&answer, cuda::kIntegrated, 0) == cuda::kSuccess && answer;
  const long began = monotonic_ms();
  uint64_t mask = std::time(nullptr);
  for (size_t bytes = kMebibyte / 4;
       count < std::size(blocks) && (count == 0 || monotonic_ms() < began + budget_ms / 4);) {
    size_t free = 0;
    size_t total = 0;
    must(cuMemGetInfo_v2(&free, &total));
    const size_t left_free = is_integrated ? total / 2 : kLeftFree;
    while (bytes > kMebibyte && free < bytes + left_free) bytes /= 2;
    if (count > 0 && free < bytes + left_free) break;
    const long block_began = monotonic_ms();
    blocks[count].bytes = bytes;
    const auto result = cuMemAlloc_v2(&blocks[count].address, bytes);
    if (count > 0 && result == cuda::kOutOfMemory) break;  // not all that is free can be had
    must(result);
    kernel.run(bytes / 8, blocks[count++].address, Address{0}, mask, mask);
    covered += bytes;
    if (monotonic_ms() - block_began <= budget_ms / 16) bytes = std::min(bytes * 2, kLargestBlock);
  }
  // Every second pass reads the inverse of the one before, so each bit is seen as 0 and as 1.
  unsigned passes = 0;
  for (; passes < 2 || passes % 2 == 1 || monotonic_ms() < began + budget_ms * 3 / 4; ++passes) {
    const uint64_t next = passes % 2 == 0 ? ~mask : mask * 6364136223846793005U + 1;
    for (const auto& block : std::span(blocks, count)) kernel.run(block.bytes / 8, block.address, found, mask, next);
    must(cuMemcpyDtoH_v2(&wrong, found, 8));
    if (wrong) found_wrong_data("the word at 0x%llx does not hold what was written", wrong);
    mask = next;
  }
  std::printf(R"({"memory_bytes":%zu,"memory_passes":%u)", covered, passes);
  end_line();
}

/// In MB/s: the best of a few, by the GPU's own clock.
template <typename Copy>
unsigned long speed_of(size_t bytes, const Copy& copy) {
  Handle start = nullptr;
  Handle end = nullptr;
  must(cuEventCreate(&start, 0));
  must(cuEventCreate(&end, 0));
  float least_ms = 1e9;
  for (int round = 0; round < 3; ++round) {
    float ms = 0;
    must(cuEventRecord(start, nullptr));
    must(copy());
    must(cuEventRecord(end, nullptr));
    must(cuEventSynchronize(end));
    must(cuEventElapsedTime(&ms, start, end));
    least_ms = std::min(least_ms, std::max(ms, 1e-3F));
  }
  return static_cast<unsigned long>(static_cast<float>(bytes) / least_ms / 1000);
}

/// A pinned buffer whose every word differs, and another to read it back into.
struct Payload {
  explicit Payload(size_t size) : bytes(size), sent(allocate_pinned(size)), received(allocate_pinned(size)) {
    for (size_t i = 0; i < size / 4; ++i) sent[i] = i * 2654435761U;
  }
  void check() const {
    if (std::memcmp(sent, received, bytes) != 0) found_wrong_data("%s", "the data arrived changed");
  }
  size_t bytes;
  uint32_t* sent;
  uint32_t* received;
};

void measure_host_link(size_t bytes) {
  announce("the host copy");
  const Payload payload(bytes);
  const Address buffer = allocate(bytes);
  const auto to = speed_of(bytes, [&] { return cuMemcpyHtoD_v2(buffer, payload.sent, bytes); });
  const auto from = speed_of(bytes, [&] { return cuMemcpyDtoH_v2(payload.received, buffer, bytes); });
  payload.check();
  std::printf(R"({"to_gpu_mb_per_s":%lu,"from_gpu_mb_per_s":%lu)", to, from);
  end_line();
}

void measure_peer_links(size_t bytes) {
  int count = 0;
  must(cuDeviceGetCount(&count));
  count = std::min(count, kMostPeers);
  Handle contexts[kMostPeers] = {};
  Address buffers[kMostPeers] = {};
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    announce("the start", ordinal, ordinal);
    contexts[ordinal] = open_device(ordinal);
    buffers[ordinal] = allocate(bytes);
  }
  const Payload payload(bytes);
  for (int from = 0; from < count; ++from) {
    for (int to = 0, reaches = 0; to < count; ++to) {
      announce("the peer copy", from, to);
      must(cuCtxSetCurrent(contexts[from]));
      if (to == from || cuDeviceCanAccessPeer(&reaches, from, to) != cuda::kSuccess || !reaches ||
          cuCtxEnablePeerAccess(contexts[to], 0) != cuda::kSuccess) {
        continue;
      }
      // What an earlier copy left there must not pass.
      for (size_t i = 0; i < bytes / 4; i += 1024) ++payload.sent[i];
      must(cuMemcpyHtoD_v2(buffers[from], payload.sent, bytes));
      const auto speed = speed_of(
          bytes, [&] { return cuMemcpyPeer(buffers[to], contexts[to], buffers[from], contexts[from], bytes); });
      must(cuCtxSetCurrent(contexts[to]));
      must(cuMemcpyDtoH_v2(payload.received, buffers[to], bytes));
      payload.check();
      std::printf(R"({"from":%d,"to":%d,"peer_mb_per_s":%lu)", from, to, speed);
      end_line();
    }
  }
}

}  // namespace

int exercise(Words words) {
  if (words.size() != 2) return fail("exercise", "a test and an amount are needed");
  const std::string_view test = words[0];
  const long amount = number_in(words[1]);
  announce("the start");
  must(cuInit(0));
  if (test == "peers") measure_peer_links(amount * kMebibyte);
  if (test != "peers") open_device(0);
  if (test == "host") measure_host_link(amount * kMebibyte);
  if (test == "work") {
    check_computation(amount / 3);
    check_memory(amount * 2 / 3);
  }
  std::printf(R"({"done":true)");
  end_line();
  return 0;
}

}  // namespace davit::nvml
