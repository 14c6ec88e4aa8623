#pragma once

// Which GPU each capped pod is on. The kubelet hands out slots, which stand for no GPU in particular, and a slot gets
// its GPU just before the pod's first container starts.

#include <map>

#include "base/json.h"
#include "plan/select.h"

namespace davit {

/// What a container asks of each of its GPUs, in HAMi's resources.
struct GpuRequest {
  uint64_t memory_mib = 0;
  int memory_percent = 0;
  int compute_percent = 0;

  /// With neither amount, all of it.
  uint64_t memory_on(uint64_t total_mib) const;
  bool takes_all_memory() const { return memory_mib == 0 && memory_percent % 100 == 0; }
  bool operator==(const GpuRequest&) const = default;
};

/// From a container of a pod's spec. A value that no GPU could serve is an Error.
GpuRequest read_gpu_request(const Json& container);

/// What quotas are charged for all of the container's GPUs; 0 if it did not pass the admission webhook.
uint64_t read_charged_mib(const Json& container);

/// A device that slots can be assigned to.
struct SharedGpu {
  std::string uuid;
  uint64_t memory_mib;
  int max_tenants;  ///< 1 for one that is not to be capped
  std::string resource;
  const Gpu* gpu = nullptr;  ///< for placing several together
  bool is_degraded = false;
};

struct Assignment {
  std::string uuid;
  uint64_t memory_mib = 0;
  int compute_percent = 0;

  bool operator==(const Assignment&) const = default;
};

struct Tenant {
  struct Container {
    std::string resource;
    Strings slots;
    GpuRequest request;
    std::string token;  ///< the name of its CDI device
    uint64_t charged_mib = 0;

    bool operator==(const Container&) const = default;
  };
  std::string name_space;
  std::string name;
  std::map<std::string, Container> containers;
  /// By slot. An init container's slot passes to a later container, so an assignment is as large as either needs.
  std::map<std::string, Assignment> assignments;

  bool operator==(const Tenant&) const = default;
};
using Tenants = std::map<std::string, Tenant>;  ///< by pod uid

/// Assigns all of the pod's slots or none. Each goes to the fullest device that has room, which keeps room for large
/// pods. If there is none, the Error says what each has left.
void assign_gpus(Tenant& tenant, const std::vector<SharedGpu>& shared_gpus, const Tenants& others);

/// Whether the pod could be assigned if no other were there.
bool fits_when_empty(Tenant tenant, const std::vector<SharedGpu>& shared_gpus);

/// From the backup, which is never the older, else from the record. None if neither can be read.
Tenants load_tenants(const Path& record, const Path& backup);

/// Throws if the backup cannot be written. Returns why the record could not, as that matters only after a reboot.
std::string store_tenants(const Tenants& tenants, const Path& record, const Path& backup);

}  // namespace davit
