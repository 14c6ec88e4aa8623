#pragma once

// What the hook and the agent put in a container for libdavit-limit.so. Nothing comes from the environment, which a
// login or sudo clears.

#include <atomic>
#include <cstdint>

namespace davit::limit {

constexpr const char* kLibraryName = "libdavit-limit.so";

/// Below davit's home in the container. `caps` has a line `UUID BYTES PERCENT` for each GPU, with `*` for any other
/// and 0 for no cap. `ledger` holds a Ledger, zero at first.
constexpr const char* kFolder = "limit";

/// The MPS server's /dev/shm.
constexpr const char* kMpsShm = "/mps/shm";
constexpr const char* kMpsLibrary = "/mps/libdavit-limit.so";

constexpr unsigned kMaxGpus = 32;
constexpr unsigned kMaxProcesses = 1024;

/// What the container's processes hold. Process i has a lock on byte i of the file, which the kernel ends with it.
/// No process ever waits for another here, as a debugger or Ctrl-Z can stop one at any instruction.
struct Ledger {
  std::atomic<uint32_t> process_count;  ///< the most there have been at once
  struct Gpu {
    std::atomic<uint64_t> uuid_hash;   ///< 0 while the entry is unused
    std::atomic<int64_t> next_launch;  ///< on the monotonic clock, in nanoseconds
    std::atomic<uint64_t> bytes[kMaxProcesses];
  } gpus[kMaxGpus];
};

}  // namespace davit::limit
