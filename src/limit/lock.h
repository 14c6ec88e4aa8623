#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

namespace davit::limit {

constexpr int64_t kMillisecond = 1'000'000;

/// On the monotonic clock, in nanoseconds.
inline int64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 * kMillisecond + time.tv_nsec;
}

inline void nap(long nanoseconds) {
  const timespec time{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  nanosleep(&time, nullptr);
}

/// A mutex that needs no libpthread, and is the same under glibc and musl.
class Lock {
 public:
  class Held {
   public:
    explicit Held(Lock& lock) : lock_(lock) {
      for (int tries = 0; lock.taken_in_.exchange(generation_, std::memory_order_acquire) == generation_; ++tries) {
        if (tries > 100) nap(20'000);
      }
    }
    Held(const Held&) = delete;
    ~Held() { lock_.taken_in_.store(0, std::memory_order_release); }

   private:
    Lock& lock_;
  };

  /// For a forked child, which lacks the threads that held its parent's locks.
  static void release_all() { ++generation_; }

 private:
  static inline constinit uint32_t generation_ = 1;
  std::atomic<uint32_t> taken_in_ = 0;
};

}  // namespace davit::limit
