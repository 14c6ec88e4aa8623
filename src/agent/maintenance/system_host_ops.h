#pragma once

#include <stop_token>

#include "agent/config.h"
#include "maintenance/procedure.h"

namespace davit {

struct Progress {
  std::string step;
  bool released = false;  ///< as in NodeReport
};

struct JobContext {
  MaintenanceConfig maintenance;
  Config config;
  Settings settings;
  std::string container;  ///< the tag of the driver container that the node has at the start
  std::stop_token stop;
  std::function<void(const Progress&)> show;
};

/// The operations on this host. When asked to stop they throw something that is no Error, so that no GPU is
/// blamed.
std::unique_ptr<HostOps> system_host_ops(JobContext job);

/// Takes the driver from its container's root, and leaves the loading of modules to that container.
void use_driver_container(Settings& settings);

}  // namespace davit
