#include "limit/account.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "limit/lock.h"

namespace davit::limit {
namespace {

// F_OFD_SETLK of Linux 3.15, for locks that belong to an open file, which old headers lack.
constexpr int kSetLock = 37;

constexpr unsigned kMaxOrdinals = 64;

struct Cap {
  char uuid[kUuidLength + 1];
  uint64_t memory;
  unsigned compute;
};

Lock setup_lock;
Cap caps[kMaxGpus + 1];
unsigned cap_count;
char ledger_path[64];
Ledger* ledger;
unsigned own_slot;

Account accounts[kMaxGpus];
Account refusing;
const Account kUncapped{};
std::atomic<const Account*> by_ordinal[kMaxOrdinals];

const char* without_prefix(const char* uuid) { return std::strlen(uuid) == kUuidLength + 4 ? uuid + 4 : uuid; }

bool lock_slot(int file, unsigned slot, short type) {
  struct flock range {};
  range.l_type = type;
  range.l_start = slot;
  range.l_len = 1;
  return fcntl(file, kSetLock, &range) == 0;
}

unsigned process_count() { return std::min(ledger->process_count.load(), kMaxProcesses); }

/// A process's share of the ledger outlives it until another notices. The read lock keeps a new process out of the
/// slot meanwhile. The file is opened afresh, as the program may have closed every descriptor.
void refund_dead(Ledger::Gpu& entry) {
  const int file = open(ledger_path, O_RDONLY | O_CLOEXEC);
  for (unsigned slot = 0; file >= 0 && slot < process_count(); ++slot) {
    if (slot == own_slot || entry.bytes[slot] == 0 || !lock_slot(file, slot, F_RDLCK)) continue;
    entry.bytes[slot] = 0;
    lock_slot(file, slot, F_UNLCK);
  }
  if (file >= 0) close(file);
}

/// The mapping keeps the open file, and so its lock, until the process ends or runs another program.
bool join_ledger() {
  const int file = open(ledger_path, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  own_slot = 0;
  while (own_slot < kMaxProcesses && !lock_slot(file, own_slot, F_WRLCK)) ++own_slot;
  const bool usable = own_slot < kMaxProcesses && lseek(file, 0, SEEK_END) >= static_cast<off_t>(sizeof(Ledger));
  void* mapped = usable ? mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  if (mapped == MAP_FAILED) return false;
  ledger = static_cast<Ledger*>(mapped);
  for (auto& entry : ledger->gpus) {
    if (entry.uuid_hash != 0) entry.bytes[own_slot] = 0;
  }
  for (auto count = ledger->process_count.load();
       count <= own_slot && !ledger->process_count.compare_exchange_weak(count, own_slot + 1);) {
  }
  return true;
}

/// A child that is forked after NVML was used, but before CUDA, goes on to hold memory of its own.
void start_child() {
  Lock::release_all();
  if (ledger) munmap(ledger, sizeof(Ledger));
  ledger = nullptr;
  for (auto& account : by_ordinal) account = nullptr;
}

uint64_t sum_of(const Ledger::Gpu& entry) {
  uint64_t sum = 0;
  for (unsigned slot = 0; slot < process_count(); ++slot) sum += entry.bytes[slot];
  return sum;
}

/// FNV-1a, and never 0.
uint64_t hash_of(const char* uuid) {
  uint64_t hash = 0xcbf29ce484222325;
  for (; *uuid; ++uuid) hash = (hash ^ static_cast<unsigned char>(*uuid)) * 0x100000001b3;
  return hash | 1;
}

const Cap* cap_of(const char* uuid) {
  const Cap* any = nullptr;
  for (const auto* cap = caps; cap < caps + cap_count; ++cap) {
    if (std::strcmp(cap->uuid, uuid) == 0) return cap;
    if (cap->uuid[0] == '*') any = cap;
  }
  return any;
}

}  // namespace

extern "C" [[gnu::weak]] int __register_atfork(void (*)(), void (*)(), void (*)(), void*);

bool Account::charge(uint64_t bytes) const {
  if (memory_cap == 0) return true;
  if (!entry || !ledger || bytes > memory_cap) return false;
  // The bytes are added first and the sum is checked after, so of two that race at least one sees the other.
  while (sum_of(*entry) <= memory_cap - bytes || used() <= memory_cap - bytes) {
    entry->bytes[own_slot] += bytes;
    if (sum_of(*entry) <= memory_cap) return true;
    entry->bytes[own_slot] -= bytes;
    nap(now() % 50'000);
  }
  return false;
}

void Account::adjust(int64_t bytes) const {
  if (memory_cap != 0 && entry && ledger) entry->bytes[own_slot] += bytes;
}

uint64_t Account::used() const {
  if (!entry || !ledger) return memory_cap;
  refund_dead(*entry);
  return sum_of(*entry);
}

uint64_t Account::used_at_most() const { return entry && ledger ? sum_of(*entry) : memory_cap; }
uint64_t Account::used_here() const { return entry && ledger ? entry->bytes[own_slot].load() : 0; }

const Account* account_of(const char* uuid) {
  read_caps();
  uuid = without_prefix(uuid);
  const auto* cap = cap_of(uuid);
  if (!cap || (!cap->memory && !cap->compute)) return nullptr;
  const Lock::Held held(setup_lock);
  const auto hash = hash_of(uuid);
  for (unsigned index = 0; index < kMaxGpus && (ledger || join_ledger()); ++index) {
    auto& entry = ledger->gpus[index];
    if (uint64_t known = 0; !entry.uuid_hash.compare_exchange_strong(known, hash) && known != hash) continue;
    auto& account = accounts[index];
    if (account.entry == &entry) return &account;
    account = {cap->memory, cap->compute, &entry, index, {}};
    std::snprintf(account.uuid, sizeof account.uuid, "%.36s", uuid);
    return &account;
  }
  std::fprintf(
      stderr,
      "davit: GPU memory is refused, as %s is read-only, damaged or has its limit of %u processes and %u GPUs\n",
      ledger_path, kMaxProcesses, kMaxGpus);
  return &(refusing = {std::max<uint64_t>(cap->memory, 1), 0, nullptr, 0, {}});
}

const Account* account_of(int ordinal) {
  const bool is_kept = static_cast<unsigned>(ordinal) < kMaxOrdinals;
  const auto* account = is_kept ? by_ordinal[ordinal].load(std::memory_order_acquire) : nullptr;
  if (account) return account == &kUncapped ? nullptr : account;
  Uuid id{};
  if (real::cuDeviceGetUuid_v2(&id, ordinal) != kSuccess && real::cuDeviceGetUuid(&id, ordinal) != kSuccess)
    return nullptr;
  char text[kUuidLength + 1];
  for (int i = 0, length = 0; i < 16; ++i) {
    length += std::snprintf(text + length, sizeof text - length, i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x",
                            id.bytes[i]);
  }
  account = account_of(text);
  if (is_kept) by_ordinal[ordinal] = account ? account : &kUncapped;
  return account;
}

const Account* current_account() {
  int ordinal = 0;
  return real::cuCtxGetDevice(&ordinal) == kSuccess ? account_of(ordinal) : nullptr;
}

void read_caps() {
  if (caps_state != Caps::kUnread) return;
  // Before the lock, which a fork must not copy as held. Threads that race here register twice, which does no harm.
  if (__register_atfork) __register_atfork(nullptr, nullptr, start_child, nullptr);
  const Lock::Held held(setup_lock);
  if (caps_state != Caps::kUnread) return;
  cap_count = 0;
  auto state = Caps::kOfMemory;
  for (const char* home : {"/usr/lib/davit-driver", "/.davit", "/dev/.davit"}) {
    char line[128];
    std::snprintf(line, sizeof line, "%s/%s/caps", home, kFolder);
    std::FILE* file = std::fopen(line, "re");
    if (!file) continue;
    std::snprintf(ledger_path, sizeof ledger_path, "%s/%s/ledger", home, kFolder);
    for (char* rest = nullptr; cap_count < std::size(caps) && std::fgets(line, sizeof line, file);) {
      if (!(rest = std::strchr(line, ' '))) continue;
      *rest++ = '\0';
      auto& cap = caps[cap_count++];
      std::snprintf(cap.uuid, sizeof cap.uuid, "%.36s", without_prefix(line));
      cap.memory = std::strtoull(rest, &rest, 10);
      cap.compute = std::strtoul(rest, &rest, 10);
      if (cap.compute) state = Caps::kAlsoOfCompute;
    }
    std::fclose(file);
    break;
  }
  caps_state = state;
}

}  // namespace davit::limit
