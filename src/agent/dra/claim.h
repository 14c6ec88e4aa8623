#pragma once

// A claim as this node keeps it: all that is needed to make its devices ready again, with no API server.

#include "base/file.h"
#include "base/json.h"
#include "kubelet/dra_plugin.h"

namespace davit {

/// The values of the attribute `type`.
constexpr const char* kGpuType = "gpu";
constexpr const char* kMigType = "mig";
constexpr const char* kVfioType = "vfio";
constexpr const char* kImexType = "imex-channel";

/// What a name in the ResourceSlices stands for.
struct DraDevice {
  std::string name;
  std::string type;
  std::string gpu;   ///< its GPU's UUID; the PCI address for vfio; empty for a channel
  std::string uuid;  ///< empty for a MIG instance that is not yet made
  uint64_t memory_bytes = 0;
  bool on_demand = false;  ///< a MIG instance that lasts as long as its claim
  int profile = 0;
  int start = 0;
  int size = 0;
  int channel = 0;

  bool operator==(const DraDevice&) const = default;
};

/// What a claim's configs say about one device.
struct DeviceUse {
  std::string time_slice = "default";
  int mps = -1;  ///< devices with the same number share a daemon; -1 for none
  int mps_thread_percent = 100;
  uint64_t mps_memory_mib = 0;
  uint64_t cap_bytes = 0;
  int cap_percent = 0;
  bool iommufd = false;
  bool api_device = false;
};

struct ClaimedDevice {
  DraDevice device;
  std::string request;  ///< with `/` and the alternative, if it is one
  bool admin = false;
  std::string share_id = {};
  uint64_t share_bytes = 0;  ///< 0 unless the scheduler counts its memory
  DeviceUse use = {};
};

struct Claim {
  ClaimName id;
  std::string pod;  ///< the first that it was reserved for
  std::vector<ClaimedDevice> devices;
  bool has_ended = false;  ///< but what was made for it could not yet be removed
};
using Claims = std::map<std::string, Claim>;  ///< by uid

/// What a new claim can have.
struct DraCatalog {
  std::string pool;
  std::vector<DraDevice> devices;
  std::map<std::string, std::string> withheld;  ///< why, by name
};

/// Gives each device that is on a faulty GPU or MIG device that fault's cause, under its name in `causes`.
inline void add_faults(const std::vector<DraDevice>& devices, const std::map<std::string, std::string>& faulty,
                       std::map<std::string, std::string>& causes) {
  for (const auto& device : devices) {
    for (const auto* uuid : {&device.gpu, &device.uuid}) {
      if (const auto fault = faulty.find(*uuid); fault != faulty.end()) causes[device.name] = fault->second;
    }
  }
}

/// From a ResourceClaim. A fault in it is an Error that names the field.
Claim read_claim(const ClaimName& id, const Json& object, const DraCatalog& catalog);

/// Whether the ResourceClaim still has the devices that `claim` was made from.
bool is_allocated_as(const Claim& claim, const Json& object);

/// Why the two cannot be prepared at once; empty if they can.
std::string find_conflict(const Claim& claim, const Claims& others);

/// Within one format, a record only gains keys.
void write_claim_record(const Claim& claim, const Path& path, Durability durability = Durability::kSynced);
/// Nothing if the record is missing or damaged. One that a later davit wrote is an Error.
std::optional<Claim> read_claim_record(const Path& path);

}  // namespace davit
