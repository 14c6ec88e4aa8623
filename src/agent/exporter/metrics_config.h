#pragma once

#include "base/command.h"
#include "base/config_value.h"
#include "metrics/counters.h"
#include "usage/recent_events.h"

namespace davit {

/// docs/metrics.md explains each of these.
struct MetricsConfig {
  struct PodLabels {
    bool uid = false;
    bool labels = false;
    Strings patterns;  ///< of the keys that are wanted; all if empty
    bool operator==(const PodLabels&) const = default;
  };

  Counters counters;
  std::string host_label = "Hostname";
  PodLabels pod;
  RecentEvents::Windows windows;
  Path jobs_folder;
};

/// dcgm-exporter's flags, under its names and variables.
std::vector<Flag> metrics_flags();
MetricsConfig read_metrics_flags(const Arguments& arguments);

/// `config` with the section `davit.metrics` laid over it. A wrong one is BadInput.
MetricsConfig read_metrics_config(const ConfigValue& section, MetricsConfig config);

}  // namespace davit
