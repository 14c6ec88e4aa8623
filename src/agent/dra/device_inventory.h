#pragma once

// How each GPU is offered to claims.

#include "agent/dra/claim.h"
#include "host/settings.h"
#include "sharing/mig_on_demand.h"

namespace davit {

struct ClaimableGpu {
  enum class Form {
    kWhole,
    kByMemory,  ///< to as many claims as its memory holds
    kStatic,    ///< as the MIG devices that it has
    kOnDemand,  ///< as every MIG instance that it could have
  };
  Gpu gpu;
  int number = 0;  ///< in its devices' names
  Form form = Form::kWhole;
  bool is_whole_too = false;  ///< for kOnDemand: whether MIG can be off
  MigGeometry geometry = {};
};

struct GpuOptions {
  std::string uuid;
  int number;
  bool can_partition;  ///< whether the cluster has shared counters
  bool on_demand;
  bool by_memory;
  bool is_resting;  ///< it must not be touched
};

/// Remembers what the driver has said of MIG, so that it is asked only when a GPU has changed.
class DeviceInventory {
 public:
  explicit DeviceInventory(Path profiles_file) : profiles_file_(std::move(profiles_file)) {}

  /// A GPU that claims have keeps the form that they got it in. Nothing if too little is known of it.
  std::optional<ClaimableGpu> take(Host& host, const Claims& claims, const GpuOptions& options,
                                   const Settings& settings);

  std::string problem() const;

 private:
  MigProfiles profiles_of(Host& host, const Gpu& gpu, bool is_idle, const Settings& settings);
  MigGeometry geometry_of(const Host& host, const Gpu& gpu, const Settings& settings);

  const Path profiles_file_;
  Json known_;                                                             ///< what that file should hold
  std::map<std::string, std::pair<std::string, MigGeometry>> geometries_;  ///< by UUID, with the state that it is of
  std::map<std::string, std::string> faults_;                              ///< by UUID
  std::map<std::string, std::chrono::steady_clock::time_point> retry_at_;
};

}  // namespace davit
