#include "controller/node_cache.h"

#include <malloc.h>

#include "controller/journal.h"
#include "k8s/paths.h"
#include "k8s/watch.h"

namespace davit {
namespace {

/// A Node with its images and managed fields can pass 50 kB, and a page is parsed whole.
constexpr int kNodesInPage = 50;

bool is_older(const MaintenanceNode& a, const MaintenanceNode& b) {
  return parse_number<uint64_t>(a.version) < parse_number<uint64_t>(b.version);
}

bool differs_in_substance(MaintenanceNode a, const MaintenanceNode& b) {
  a.version = b.version;
  return a != b;
}

}  // namespace

NodeCache::NodeCache(const ControllerOptions& options, NodeKeys keys, const EventFd& changed)
    : keys_(std::move(keys)), changed_(changed), api_(options.credentials, stop_) {
  thread_ = std::jthread([this, options] {
    LoggedProblem problem("the watch of Nodes");
    run_watch(api_,
              CollectionWatch{.query = k8s::paths::nodes(),
                              .on_relist =
                                  [&] {
                                    const std::lock_guard lock(mutex_);
                                    is_whole_ = false;
                                    for (auto& item : slots_) item.second.is_listed = false;
                                  },
                              .on_change = [&](const Json& object, bool is_deleted) { hear(object, is_deleted); },
                              .on_listed =
                                  [&] {
                                    const std::lock_guard lock(mutex_);
                                    std::erase_if(slots_, [](const auto& item) { return !item.second.is_listed; });
                                    is_whole_ = true;
                                    ::malloc_trim(0);
                                    journal("info", concat("following ", slots_.size(), " GPU nodes"));
                                    changed_.notify();
                                  },
                              .on_problem = [&](const std::string& text) { problem.note(stop_.is_set() ? "" : text); },
                              .pause = [&](auto wait) { return options.back_off(stop_, wait); },
                              .page_size = kNodesInPage});
  });
}

void NodeCache::hear(const Json& object, bool is_deleted) {
  auto node = std::make_shared<const MaintenanceNode>(read_maintenance_node(object, keys_));
  const std::lock_guard lock(mutex_);
  const auto known = slots_.find(node->name);
  if (known != slots_.end()) {
    auto& slot = known->second;
    slot.is_listed = true;
    // The controller's own write must not be undone by news from before it. In time the server's word wins, as a
    // cluster that is restored from a backup does go back.
    if (is_older(*node, *slot.node) && Clock::now() < slot.learnt + std::chrono::minutes(5)) return;
  }
  const bool matters = !is_deleted && node->matters();
  const bool is_news = known == slots_.end() ? matters : !matters || differs_in_substance(*node, *known->second.node);
  if (matters) {
    slots_[node->name] = {node, Clock::time_point::min(), true};
  } else {
    slots_.erase(node->name);
  }
  if (is_news && is_whole_) changed_.notify();
}

void NodeCache::learn(const Json& object) {
  auto node = std::make_shared<const MaintenanceNode>(read_maintenance_node(object, keys_));
  const std::lock_guard lock(mutex_);
  const auto known = slots_.find(node->name);
  if (known == slots_.end() || !is_older(*known->second.node, *node)) return;
  known->second = {std::move(node), Clock::now(), true};
  changed_.notify();
}

std::optional<std::vector<NodeCache::Entry>> NodeCache::nodes() const {
  const std::lock_guard lock(mutex_);
  if (!is_whole_) return std::nullopt;
  std::vector<Entry> nodes;
  nodes.reserve(slots_.size());
  for (const auto& item : slots_) nodes.push_back(item.second.node);
  return nodes;
}

}  // namespace davit
