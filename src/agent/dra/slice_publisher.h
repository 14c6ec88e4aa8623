#pragma once

#include "agent/cluster_link.h"
#include "agent/dra/dra_slices.h"

namespace davit {

/// Keeps the node's ResourceSlices as they should be, and finds out which features the cluster has. It watches them, so
/// it writes only when they or the node have changed.
class SlicePublisher {
 public:
  struct State {
    std::optional<DraFeatures> features;
    bool is_written = false;  ///< whether the cluster has what was last published
    bool is_refused = false;  ///< whether the agent may not, or the cluster has no DRA
    std::string problem;
    /// The N of gpu-N for each GPU in the slices that an earlier agent left; nothing until they have been read.
    std::optional<std::map<std::string, int>> earlier_numbers;
  };

  /// Sets `changed` when the state changes.
  SlicePublisher(ClusterLink& cluster, const EventFd& changed);

  /// The slices are left alone until the first call. They are written only while the cluster has those features, as one
  /// that lost its counters would let instances overlap.
  void publish(const std::vector<Json>& specs, const DraFeatures& features);

  /// Leaves them to another driver.
  void abandon();

  State state() const;

 private:
  struct Wanted {
    Strings specs;  ///< as text, which takes a tenth of the memory
    std::string digest;
    DraFeatures features;
  };
  struct Seen {
    uint64_t version = 0;
    int64_t edits = 0;  ///< Kubernetes counts each change of the spec
    int64_t pool_generation = 0;
    std::string digest;  ///< empty if somebody else has changed it
  };

  void watch(ApiClient& api, const EventFd& stop);
  void keep_writing(ApiClient& api, const EventFd& stop);
  /// Returns whether it had to write.
  bool write(ApiClient& api);
  void note(const Json& slice, bool is_own_write);
  void update(const std::function<void()>& change);
  Json slice_of(const std::string& name, Json spec, int64_t generation, size_t count) const;
  DraFeatures find_features(ApiClient& api) const;

  ClusterLink& cluster_;
  const std::string node_;
  const EventFd& changed_;
  EventFd work_;

  mutable std::mutex mutex_;
  State state_;
  std::shared_ptr<const Wanted> wanted_;
  std::map<std::string, Seen> seen_;
  bool is_listed_ = false;
  bool must_probe_ = true;
  std::string watch_problem_;
  std::jthread watcher_;
  std::jthread writer_;
};

}  // namespace davit
