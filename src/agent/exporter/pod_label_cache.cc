#include "agent/exporter/pod_label_cache.h"

#include <poll.h>
#include <re2/re2.h>

#include "k8s/node.h"
#include "k8s/paths.h"

namespace davit {
namespace {

using namespace std::chrono_literals;

/// A pod's owner chooses its labels, and each is repeated on every series.
constexpr size_t kMaxPodLabels = 64;

k8s::Labels chosen_labels(const k8s::Metadata& pod, const MetricsConfig::PodLabels& wanted) {
  k8s::Labels labels;
  for (const auto& label : wanted.labels ? pod.labels : k8s::Labels()) {
    const auto matches = [&](const std::string& pattern) { return RE2::PartialMatch(label.first, RE2(pattern)); };
    if (labels.size() < kMaxPodLabels && (wanted.patterns.empty() || std::ranges::any_of(wanted.patterns, matches)))
      labels.insert(label);
  }
  if (wanted.uid) labels.emplace(kPodUidKey, pod.uid);
  return labels;
}

}  // namespace

void PodLabelCache::follow(const Allocations& allocations, const MetricsConfig::PodLabels& wanted) {
  if (!cluster_) return;
  const std::lock_guard lock(mutex_);
  auto known = std::exchange(pods_, {});
  if (std::exchange(wanted_, wanted) != wanted) known.clear();
  if (!wanted.uid && !wanted.labels) return;
  for (const auto& held : allocations.all) {
    const auto name = concat(held.name_space, "/", held.pod);
    // A StatefulSet's next pod has the same name.
    const bool is_same = known.contains(name) && known[name].uid == held.pod_uid;
    pods_.try_emplace(name, is_same ? known[name] : Entry{held.pod_uid, {}, {}});
  }
  wake_.notify();
  if (!thread_.joinable()) thread_ = cluster_->spawn(std::bind_front(&PodLabelCache::run, this));
}

PodLabelCache::Labels PodLabelCache::labels() const {
  const std::lock_guard lock(mutex_);
  Labels labels;
  for (const auto& [name, entry] : pods_) labels[name] = entry.labels;
  return labels;
}

void PodLabelCache::fetch_due(ApiClient& api) {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto now = std::chrono::steady_clock::now();
    const auto next = std::ranges::find_if(pods_, [&](const auto& pod) { return pod.second.due <= now; });
    if (next == pods_.end()) return;
    const auto name = next->first;
    const auto retry = next->second.due = now + 30s;
    lock.unlock();
    try {
      const auto [name_space, pod] = cut(name, "/");
      const auto metadata = k8s::Metadata::parse(api.call("GET", k8s::paths::pod(name_space, pod)));
      lock.lock();
      const auto entry = pods_.find(name);
      if (entry != pods_.end() && entry->second.due == retry)
        entry->second = {entry->second.uid, now + 5min, chosen_labels(metadata, wanted_)};
    } catch (const Error&) {  // the series go without them until the next try
    }
  }
}

void PodLabelCache::run(ApiClient& api, const EventFd& stop) {
  while (!stop.is_set()) {
    wake_.clear();
    fetch_due(api);
    pollfd waits[] = {{wake_.fd(), POLLIN, 0}, {stop.fd(), POLLIN, 0}};
    ::poll(waits, std::size(waits), 30'000);
  }
}

}  // namespace davit
