#pragma once

// Memory that the driver takes for a process with no call to allocate: kernels' code and stacks, and graphs. It is
// what NVML shows for the process beyond what is counted.

#include "limit/account.h"

namespace davit::limit {

/// While one exists, its bytes may be charged though the driver does not show them.
class InFlight {
 public:
  InFlight(const Account& account, uint64_t bytes);
  InFlight(const InFlight&) = delete;
  ~InFlight();

 private:
  const unsigned index_;
  const uint64_t bytes_;
};

/// Brings the charge for it up to date. Where NVML is missing or does not show the process, there is no charge.
void settle_driver_memory(const Account& account);

/// Before an allocation of `bytes`. NVML is slow, so it is asked only if its figure is old or the room is tight.
void settle_driver_memory_for(const Account& account, uint64_t bytes);

}  // namespace davit::limit
