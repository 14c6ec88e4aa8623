#pragma once

#include "agent/loop.h"
#include "kubelet/allocation_reader.h"

namespace davit {

/// What the parts of an agent in a cluster share.
struct ClusterShared : Shared {
  ClusterLink& cluster;
  AllocationReader& kubelet;
  Path state_dir;  ///< the agent's own part of davit's state
  Path spec_dir;   ///< where CDI specs go
  Path kubelet_socket;
  std::chrono::milliseconds settle_time;  ///< see Environment
};

}  // namespace davit
