#pragma once

// What the agent shows of itself over HTTP.

#include <map>

#include "agent/exporter/status_server.h"
#include "metrics/exposition.h"

namespace davit {

constexpr const char* kStandingBy = "standing-by";
constexpr const char* kNoGpu = "no-gpu";

struct Status {
  std::string state = "starting";
  bool ready = false;
  std::string driver;
  std::string config;
  Strings strategies;
  struct Resource {
    std::string name;
    size_t healthy;
    size_t unhealthy;
    bool registered;
  };
  std::vector<Resource> resources;
  std::map<std::string, std::string> problems;  ///< by the reason of their events
  std::chrono::steady_clock::time_point updated = std::chrono::steady_clock::now();
  uint64_t api_reads = 0;
  uint64_t api_writes = 0;
};

/// Pairs of a name and a text, without the problems.
std::vector<Strings> status_facts(const Status& status);

/// davit_node_*
void write_status_metrics(Exposition& out, const Status& status);

/// `/` as plain text, `/healthz` and `/readyz`.
Page status_page(const std::string& path, const Status& status);

}  // namespace davit
