#pragma once

#include <condition_variable>

#include "agent/context.h"
#include "agent/dra/claim.h"
#include "agent/fault_feed.h"
#include "sharing/mig_gpu.h"

namespace davit {

/// Prepares claims, and keeps them prepared. A claim's record is written before anything else is done and removed
/// after all is undone, and each step looks before it acts. So whenever the agent dies, the next one can go either way.
/// Preparing a claim can change MIG mode, which takes long, so no call for the loop waits for it.
class ClaimManager {
 public:
  struct Places {
    Path records;
    Path specs;
  };

  /// `read` gives a ResourceClaim, or null. `on_change` is called, from any thread, when claims or MIG instances
  /// change.
  ClaimManager(Places places, std::function<Json(const ClaimName&)> read, const FaultFeed& faults,
               std::function<void()> on_change);

  std::vector<PreparedDevice> prepare(const ClaimName& id);
  void unprepare(const ClaimName& id);

  /// Takes the node as it now is, and makes again what a reboot, a reload or a crash has taken from the claims. Returns
  /// false, having done nothing, while a claim is being prepared.
  bool try_reconcile(const Context& context);

  /// Whether it has changed the GPUs since the last call.
  bool take_change() { return has_changed_.exchange(false); }

  /// Undoes the claims that neither the kubelet's own record nor the API server knows to be in use.
  void drop_abandoned(const Path& kubelet_record);

  /// `update` sees the node and the claims at one moment, and may change an idle GPU and what new claims can have.
  /// Returns false likewise.
  bool try_update(const std::function<void(Host&, const Claims&, DraCatalog&)>& update);

  Claims claims() const { return summary().claims; }
  bool is_empty() const { return claims().empty() && problem().empty(); }
  /// Whether a claim may have GPUs that `claims` does not show.
  bool has_unread() const { return summary().has_unread; }
  std::string problem() const { return summary().problem; }

 private:
  using Clock = std::chrono::steady_clock;

  /// What other threads see while `mutex_` is held.
  struct Summary {
    Claims claims;
    std::string problem;
    bool has_unread = false;
  };
  /// Holds `mutex_`, and brings the summary up to date when it lets go.
  class Work;

  void summarize();
  Summary summary() const;
  Path record_path(const std::string& uid) const;
  Path spec_path(const std::string& uid) const;
  Claim load(const std::string& uid) const;
  void store(const Claim& claim) const;
  void make_ready(Claim& claim);
  /// Returns false if a GPU does not answer.
  bool release_devices(const Claim& claim);
  void undo(const std::string& uid);
  void return_idle_gpus();
  void note_change();

  const Places places_;
  const std::function<Json(const ClaimName&)> read_;
  const FaultFeed& device_faults_;
  const std::function<void()> on_change_;
  std::atomic<bool> has_changed_ = false;

  mutable std::mutex summary_mutex_;
  Summary summary_;

  std::mutex mutex_;
  std::condition_variable freed_;
  Claims claims_;
  std::map<std::string, std::string> faults_;  ///< by the uid of a claim, or the UUID of a GPU
  Strings unread_;                             ///< the uids of records that cannot be read
  std::map<std::string, Clock::time_point> retry_at_;
  DraCatalog catalog_;
  Host host_;
  Config config_;
  Settings settings_;
  std::string driver_load_;
  std::optional<uint64_t> revision_;  ///< of the context that `node_` is from
};

}  // namespace davit
