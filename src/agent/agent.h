#pragma once

#include "agent/loop.h"

namespace davit {

/// The loop with its parts, on a host or in a cluster.
class Agent {
 public:
  virtual ~Agent() = default;

  /// Turns the loop until `stop` is set. `reload` makes it ask the driver again.
  virtual void run(const EventFd& stop, const EventFd& reload) = 0;

  /// One turn, for tests.
  virtual const Status& step() = 0;
};

/// Watches and shows the GPUs of a host, and offers them to nobody. `arguments` must outlive it.
std::unique_ptr<Agent> make_host_agent(const Arguments& arguments, const Environment& environment = {});

/// Serves the GPUs to the kubelet too.
std::unique_ptr<Agent> make_cluster_agent(const Arguments& arguments, const Environment& environment = {});

/// The flags that are not the configuration's.
std::vector<Flag> agent_flags();

/// Enters the host's root, and runs the agent that the flags call for.
void run_agent(const Arguments& arguments, const EventFd& stop, const EventFd& reload);

}  // namespace davit
