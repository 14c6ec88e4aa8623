#pragma once

// The controller's side of the state machine:
//
//   (nothing) -> notice -> evict -> work -> (nothing)
//                                    |  \-> work, as a rollback -> (nothing)
//                                    \----> stuck
//
// Until the work has begun, an order can be withdrawn at no cost. After that it is seen through.

#include "maintenance/census.h"

namespace davit {

/// To be done in this order: the pods' notices, the evictions, the marks, the news.
struct Move {
  struct News {
    std::string reason;
    std::string message;
    bool is_warning = false;

    bool operator==(const News&) const = default;
  };

  NodePods notices;  ///< each with the `evict_at` that it is to have
  NodePods evictions;
  MaintenanceNode::Marks marks;
  News news;  ///< none if its reason is empty; without a change of marks it comes again on each pass
};

/// Whether `next_move` must be given the node's pods, listed after the Node was read.
bool needs_pods(const MaintenanceNode& node, const MaintenanceConfig& config);

Move next_move(const MaintenanceNode& node, const NodePods& pods, const MaintenanceConfig& config, const Census& census,
               int64_t now);

}  // namespace davit
