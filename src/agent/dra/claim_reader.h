#pragma once

#include "agent/cluster_link.h"
#include "kubelet/dra_plugin.h"

namespace davit {

/// Reads ResourceClaims for the kubelet's calls. The API server cannot list one node's claims, so there is no watch to
/// answer from. A TLS handshake takes longer than all the rest of a Prepare, so it is made when the kubelet makes a
/// pod's folder, and the connection is kept for a while.
class ClaimReader {
 public:
  ClaimReader(ClusterLink& cluster, const Path& pods_folder);

  /// Null if there is no such claim. From any thread.
  Json read(const ClaimName& id);

 private:
  struct Question {
    std::string path;
    std::chrono::steady_clock::time_point deadline;
    std::promise<Json> answer;
  };

  void serve(ApiClient& api, const EventFd& stop);

  const Fd new_pods_;
  EventFd asked_;
  std::mutex mutex_;
  std::deque<Question> questions_;
  std::jthread thread_;
};

}  // namespace davit
