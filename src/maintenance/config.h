#pragma once

#include <map>
#include <set>

#include "base/config_value.h"
#include "maintenance/state.h"

namespace davit {

/// A number of nodes, or a share of those with GPUs.
struct NodeShare {
  int number;
  bool is_percent;

  /// A share is rounded down, but not below `least`.
  int of(int nodes, int least) const { return is_percent ? std::max(least, nodes * number / 100) : number; }
};

using NodeLabels = std::map<std::string, std::string>;

struct DriverPool {
  std::string name;
  NodeLabels selector;
  DriverChoice driver;
};

/// Which of a Node's labels and taints matter.
struct NodeKeys {
  std::set<std::string> labels;  ///< that pools select by
  std::string taint = kMaintenanceTaint;
  std::string startup_taint = kStartupTaint;

  bool operator==(const NodeKeys&) const = default;
};

/// The sections `repair` and `driver`; docs/repair.md and docs/driver.md explain each key. Times are in seconds.
struct MaintenanceConfig {
  bool repairs = false;
  bool startup_taint = false;

  // The controller's.
  bool dry_run = false;
  bool paused = false;
  bool evicts_bare_pods = false;
  bool evicts_empty_dir = false;
  NodeShare max_unavailable = {10, true};
  NodeShare max_failing = {20, true};
  int64_t notice = 300;
  int64_t drain_timeout = 3600;
  int64_t work_timeout = 3600;
  std::optional<int64_t> wait_for_jobs;
  bool evicts_for_driver = true;
  std::vector<DriverPool> pools;
  NodeKeys keys;
  Halts halts;  ///< as its ConfigMap has them
  bool retries_halts = false;

  // The agent's.
  bool long_validation = false;
  bool has_container = false;
  int64_t release_timeout = 60;
  int64_t install_timeout = 1800;
  Strings reboot_command;
  Strings install_command;
  Strings stop_command;
  Strings start_command;

  bool installs() const { return has_container || !install_command.empty(); }
  /// The first that matches; null if none does.
  const DriverPool* pool_of(const NodeLabels& labels) const;
};

/// Either may be unset. A wrong value is BadInput.
MaintenanceConfig read_maintenance_config(const ConfigValue& repair, const ConfigValue& driver);

/// From the controller's ConfigMap.
MaintenanceConfig read_controller_config(const Json& map);

}  // namespace davit
