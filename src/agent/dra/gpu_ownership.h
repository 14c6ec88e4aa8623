#pragma once

#include <chrono>

#include "sharing/mig_gpu.h"

namespace davit {

/// Whether the device plugin or DRA offers each GPU, by its UUID, or its address for vfio. One that moves is offered by
/// neither for a moment, in which any pod that got it at the last instant comes to light.
class GpuOwnership {
 public:
  using Clock = std::chrono::steady_clock;

  struct Facts {
    std::map<std::string, bool> wanted;  ///< for each GPU that is there, whether DRA is to have it
    Users claimed;
    /// Who has which through the device plugin. While that is unknown, no GPU changes its owner.
    std::optional<Users> holders;
    bool can_publish = false;
    bool cannot_publish = false;  ///< neither is set while that is not yet known
    bool is_published = false;    ///< whether the slices lack all that is leaving
    Clock::time_point now;
  };

  /// Reads what an earlier agent left.
  explicit GpuOwnership(Path file, std::chrono::milliseconds settle_time = std::chrono::seconds(1));

  /// Returns whether anything has moved.
  bool reconcile(const Facts& facts);
  void clear();

  /// Those that the device plugin must not offer.
  Strings taken() const;
  /// Those that it still has, but must give to no new pod, with the reason.
  Users awaited() const;
  bool is_offered(const std::string& id) const;
  /// Whether a claim can be prepared on it.
  bool is_served(const std::string& id) const;
  bool is_moving() const;
  bool is_empty() const { return moves_.empty(); }
  std::string waits() const;
  /// Why it is not stored; `reconcile` tries again.
  const std::string& problem() const { return write_fault_; }

  /// For the names of its devices: its minor when it was first seen. Minors can change at a reboot, and claims that
  /// outlast one must go on naming the same GPU.
  int number_of(const Gpu& gpu, const Host& host);
  bool has_numbers() const { return !numbers_.empty(); }
  /// For when the file was lost: claims may have been allocated by the names that are published.
  void recall_numbers(std::map<std::string, int> published);

 private:
  enum class Stage { kAwaited, kArriving, kOffered, kLeaving };
  struct Move {
    Stage stage;
    Clock::time_point since = {};
    std::string user = {};
  };

  std::optional<Move> next(const std::string& id, std::optional<Move> move, bool is_wanted, const Facts& facts) const;
  void save();

  const Path file_;
  const std::chrono::milliseconds settle_time_;
  std::map<std::string, Move> moves_;  ///< the device plugin has all others
  std::map<std::string, int> numbers_;
  std::string write_fault_;
};

}  // namespace davit
