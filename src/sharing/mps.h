#pragma once

// NVIDIA's Multi-Process Service: a control daemon for each GPU. A daemon is the host's process and not its starter's,
// so it and its clients outlive the agent.

#include "host/nvml.h"

namespace davit {

/// What each client gets of the GPU.
struct MpsShare {
  uint64_t memory_mib = 0;
  int thread_percent = 100;
};
MpsShare mps_share(const Gpu& gpu, int replicas);
int max_mps_clients(const Gpu& gpu);

/// The folders that a client needs.
Path mps_pipe_folder(const Settings& settings, const std::string& uuid);
Path mps_shm_folder(const Settings& settings, const std::string& uuid);
/// A file to mount as a client's /etc/ld.so.preload. Where the hook runs, it adds the image's own entries.
Path mps_preload_file(const Settings& settings);

/// The UUIDs of the GPUs that the device plugin has given to MPS since the boot, and not yet taken back.
Strings gpus_under_mps(const Settings& settings);

struct MpsConfig {
  int replicas;
  bool one_only;  ///< then the daemon itself holds each client to one share
};
/// A server keeps the limits that it started with, so another config needs another daemon.
bool runs_mps_with(const MpsConfig& config, const std::string& uuid, const Settings& settings);

/// Starts the daemon unless it answers, and gives it its limits. Throws if it does not answer after that.
void keep_mps_running(const Host& host, const Gpu& gpu, const MpsConfig& config, const Settings& settings);

/// Ends the daemon and puts the compute mode back, unless a client is at work. Returns whether it did.
bool stop_mps(const Host& host, const std::string& uuid, const Settings& settings);

/// A claim's daemon serves all the GPUs or MIG devices that one of its configs names.
struct MpsGroup {
  std::string name;  ///< begins with kClaimMps, and stands for the UUID in the names of its folders
  Strings devices;
  std::vector<uint64_t> memory_mib;  ///< for each device; 0 is no limit
  int thread_percent = 100;
};
constexpr const char* kClaimMps = "claim-";

void keep_mps_running(const Host& host, const MpsGroup& group, const Settings& settings);

/// For a group whose clients have ended.
void stop_mps(const Host& host, const MpsGroup& group, const Settings& settings);

}  // namespace davit
