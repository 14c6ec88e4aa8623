#pragma once

// davit-probe runs in any image, so it uses nothing of the C++ runtime.

#include <cstdint>

namespace davit::probe {

struct Options {
  int min_gpus = 1;
  uint64_t min_memory_bytes = 0;
  int min_compute_major = 0;
  int min_compute_minor = 0;
  unsigned timeout_seconds = 60;
  bool launch = true;
  bool json = false;
  char** command = nullptr;  ///< what to become on success, if anything
};

/// Exits after --help, --version, --print-ptx or a wrong call.
Options read_options(int argc, char** argv);

struct Device {
  char name[128];
  char uuid[48];
  uint64_t memory_bytes;
  int compute_major, compute_minor;
};

/// What the check has learnt so far. It lies in shared memory, so it outlasts a hang or a crash in the driver.
struct Report {
  char step[256];  ///< what is being done, to follow "while"
  char driver[32];
  char libcuda[32];   ///< its version, which under forward compatibility is not the driver's
  char toolkits[64];  ///< the versions in the image, with + between them
  int oldest_toolkit_major;
  int cuda_level;  ///< 12040 for 12.4
  int device_count;
  Device devices[640];
  bool passed;
  int cuda_error;
  char cause[1024];
  char remedy[256];
};

/// Fills in the toolkit versions from the image's libraries and wheels, or else from CUDA_VERSION.
void find_toolkits(Report& report);

/// Loads the driver and checks each GPU. Returns false once it has filled in a cause.
bool check_gpus(const Options& options, Report& report);

/// The outcome, as one line or as JSON.
void print_report(const Options& options, const Report& report);

/// For Kepler, the oldest GPU of any supported driver. The driver compiles it for any later one.
constexpr const char* kKernelName = "mix";
constexpr const char* kKernelPtx = R"(.version 6.0
.target sm_35
.address_size 64

// words[i] = (words[i] * 2654435761 + seed) ^ i
.visible .entry mix(.param .u64 words, .param .u32 count, .param .u32 seed)
{
  .reg .pred %past;
  .reg .b32 %block, %width, %lane, %i, %count, %seed, %word;
  .reg .b64 %base, %offset, %at;

  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %lane, %tid.x;
  mad.lo.u32 %i, %block, %width, %lane;
  ld.param.u32 %count, [count];
  setp.ge.u32 %past, %i, %count;
  @%past bra done;

  ld.param.u64 %base, [words];
  cvta.to.global.u64 %base, %base;
  mul.wide.u32 %offset, %i, 4;
  add.u64 %at, %base, %offset;
  ld.param.u32 %seed, [seed];
  ld.global.u32 %word, [%at];
  mad.lo.u32 %word, %word, 2654435761, %seed;
  xor.b32 %word, %word, %i;
  st.global.u32 [%at], %word;
done:
  ret;
}
)";

}  // namespace davit::probe
