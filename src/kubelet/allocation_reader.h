#pragma once

#include <mutex>
#include <set>

#include "base/path.h"
#include "k8s/allocations.h"

namespace davit {

/// What the kubelet has given out of the nvidia.com resources. `gpu` and `device` are left to the caller.
struct KubeletAllocations {
  std::vector<Allocation> devices;
  std::vector<Allocation> claims;  ///< the containers of any driver's claims; init containers are missing
  /// If this is set, `devices` has all that the checkpoint names, of pods that may have ended too.
  std::string why_unknown;
};

/// The agent's only reader of the kubelet's checkpoint and its pod-resources API. Neither is enough alone: the
/// checkpoint keeps pods that have ended, and the API leaves out init containers, and the pods that a restarted kubelet
/// has not yet heard of. Safe from any thread.
class AllocationReader {
 public:
  /// An empty `root` is found from the running kubelet. /proc and the pods' logs are below `host_root`.
  AllocationReader(Path plugin_socket, Path root, Path host_root);

  /// The kubelet's --root-dir. Its device plugins' folder does not move with that.
  Path root();

  KubeletAllocations read(bool with_claims);

 private:
  const Path plugin_socket_;
  const Path given_root_;
  const Path host_root_;

  std::mutex mutex_;
  Path root_;
  std::string root_found_for_;     ///< the identity of the kubelet's socket
  std::set<std::string> deleted_;  ///< the uids of the checkpoint's pods that are gone for good
};

/// A pod's namespace and name, from the kubelet's folder for its logs; empty if there is none.
std::pair<std::string, std::string> name_of_pod(const std::string& uid, const Path& host_root);

}  // namespace davit
