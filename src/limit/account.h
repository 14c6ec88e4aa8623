#pragma once

#include "host/limit_files.h"
#include "limit/driver.h"

namespace davit::limit {

constexpr size_t kUuidLength = 36;

/// The container's caps on one GPU, and its use of it. It is by UUID, since each process may number the GPUs anew.
struct Account {
  uint64_t memory_cap;         ///< 0 for none
  unsigned compute_cap;        ///< in percent; 0 for none
  Ledger::Gpu* entry;          ///< null if the ledger cannot be had, and then nothing is granted
  unsigned index;              ///< of the entry
  char uuid[kUuidLength + 1];  ///< without GPU- or MIG-

  /// Counts `bytes` if they fit beside what all living processes of the container hold.
  bool charge(uint64_t bytes) const;
  /// For memory that is already taken, or given back.
  void adjust(int64_t bytes) const;
  uint64_t used() const;
  /// As used(), with no system call: it may include processes that have ended.
  uint64_t used_at_most() const;
  /// By this process alone.
  uint64_t used_here() const;
};

/// Null for a GPU with no cap. `uuid` is as NVML writes it.
const Account* account_of(const char* uuid);
const Account* account_of(int ordinal);
/// Of the calling thread's context.
const Account* current_account();

enum class Caps { kUnread, kOfMemory, kAlsoOfCompute };
inline constinit std::atomic<Caps> caps_state;
void read_caps();

inline bool has_compute_cap() {
  if (caps_state.load(std::memory_order_acquire) == Caps::kUnread) read_caps();
  return caps_state.load(std::memory_order_relaxed) == Caps::kAlsoOfCompute;
}

}  // namespace davit::limit
