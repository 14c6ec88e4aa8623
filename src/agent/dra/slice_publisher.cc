#include "agent/dra/slice_publisher.h"

#include <malloc.h>
#include <poll.h>

#include "k8s/backoff.h"
#include "k8s/paths.h"
#include "k8s/watch.h"

namespace davit {
namespace {

namespace paths = k8s::paths;

constexpr const char* kDigestKey = "davit.dev/digest";

std::string digest_of(std::string_view text) { return hex(std::hash<std::string_view>()(text), 16); }

std::string slice_name(const std::string& node, const std::string& suffix) {
  return concat(node.size() > 200 ? digest_of(node) : node, "-", kDraDriver, "-", suffix);
}

void note_gpu_numbers(const Json& slice, std::map<std::string, int>& numbers) {
  for (const auto& device : at(slice, {"spec", "devices"})) {
    const auto number = parse_number(cut(cut(string_at(device, {"name"}), "gpu-").second, "-").first);
    const auto& attributes = at(device, {"attributes"});
    const auto gpu = string_at(attributes, {attributes.contains("parentUUID") ? "parentUUID" : "uuid", "string"});
    if (number && !gpu.empty()) numbers[gpu] = *number;
  }
}

}  // namespace

SlicePublisher::SlicePublisher(ClusterLink& cluster, const EventFd& changed)
    : cluster_(cluster), node_(cluster.names().node), changed_(changed) {
  work_.notify();
  watcher_ = cluster.spawn([this](ApiClient& api, const EventFd& stop) { watch(api, stop); });
  writer_ = cluster.spawn([this](ApiClient& api, const EventFd& stop) { keep_writing(api, stop); });
}

void SlicePublisher::update(const std::function<void()>& change) {
  const std::lock_guard lock(mutex_);
  change();
  work_.notify();
}

void SlicePublisher::publish(const std::vector<Json>& specs, const DraFeatures& features) {
  Wanted wanted{{}, {}, features};
  for (const auto& spec : specs) wanted.specs.push_back(to_text(spec));
  wanted.digest = digest_of(join(wanted.specs, "\n"));
  update([&] {
    if (wanted_ && wanted_->digest == wanted.digest && wanted_->features == features) return;
    wanted_ = std::make_shared<Wanted>(std::move(wanted));
    state_.is_written = false;
  });
}

void SlicePublisher::abandon() {
  update([&] { wanted_.reset(); });
}

SlicePublisher::State SlicePublisher::state() const {
  const std::lock_guard lock(mutex_);
  auto state = state_;
  if (state.problem.empty()) state.problem = watch_problem_;
  return state;
}

// The answer to a write and the watch's news of it come in either order.
void SlicePublisher::note(const Json& slice, bool is_own_write) {
  const Seen now{parse_number<uint64_t>(string_at(slice, {"metadata", "resourceVersion"})).value_or(0),
                 number_at(slice, {"metadata", "generation"}).value_or(0),
                 number_at(slice, {"spec", "pool", "generation"}).value_or(0),
                 string_at(slice, {"metadata", "annotations", kDigestKey})};
  const auto [known, is_new] = seen_.emplace(string_at(slice, {"metadata", "name"}), now);
  auto& seen = known->second;
  if (is_new || now.version < seen.version || (now.version == seen.version && !is_own_write)) return;
  const bool is_meddled = !is_own_write && (now.edits != seen.edits || seen.digest.empty());
  seen = now;
  if (is_meddled) seen.digest.clear();
}

void SlicePublisher::watch(ApiClient& api, const EventFd& stop) {
  const auto relist = [&] {
    seen_.clear();
    is_listed_ = false;
  };
  std::map<std::string, int> numbers;
  const auto listed = [&] {
    is_listed_ = true;
    if (state_.earlier_numbers) return;
    state_.earlier_numbers = numbers;
    changed_.notify();
  };
  const auto change = [&](const Json& slice, bool is_deleted) {
    note_gpu_numbers(slice, numbers);
    update([&] {
      is_deleted ? static_cast<void>(seen_.erase(string_at(slice, {"metadata", "name"}))) : note(slice, false);
    });
  };
  const auto problem = [&](const std::string& text) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(watch_problem_, text) == text) return;
    // Feature gates change only with a restart of the API server.
    must_probe_ = true;
    work_.notify();
    changed_.notify();
  };
  run_watch(api, CollectionWatch{.query = paths::where(paths::resource_slices(),
                                                       concat("spec.nodeName=", node_, ",spec.driver=", kDraDriver)),
                                 .on_relist = [&] { update(relist); },
                                 .on_change = change,
                                 .on_listed = [&] { update(listed); },
                                 .on_problem = problem,
                                 .pause = [&](auto wait) { return !stop.wait(wait); },
                                 .page_size = 2});
}

Json SlicePublisher::slice_of(const std::string& name, Json spec, int64_t generation, size_t count) const {
  spec["driver"] = kDraDriver;
  spec["nodeName"] = node_;
  spec["pool"] = {{"name", node_}, {"generation", generation}, {"resourceSliceCount", count}};
  return {{"apiVersion", "resource.k8s.io/v1"},
          {"kind", "ResourceSlice"},
          {"metadata", {{"name", name}}},
          {"spec", std::move(spec)}};
}

// The server drops the fields of a gate that is off, and a dry run shows what is left.
DraFeatures SlicePublisher::find_features(ApiClient& api) const {
  auto spec = Json::parse(R"({
    "sharedCounters": [{"name": "set", "counters": {"slice": {"value": "1"}}}],
    "devices": [{"name": "part", "consumesCounters": [{"counterSet": "set", "counters": {"slice": {"value": "1"}}}]},
                {"name": "share", "allowMultipleAllocations": true,
                 "taints": [{"key": "davit.dev/unavailable", "effect": "NoSchedule"}]}]})");
  const auto dry_run = [&] {
    return api.call("POST", paths::with(paths::resource_slices(), "dryRun", "All"),
                    slice_of(slice_name(node_, "trial"), spec, 1, 1));
  };
  DraFeatures features;
  Json kept;
  try {
    kept = dry_run();
  } catch (const ApiError& error) {
    if (error.status != 422) throw;
    spec.erase("sharedCounters");
    kept = dry_run();
    features.counters_apart = true;
  }
  for (const auto& device : at(kept, {"spec", "devices"})) {
    features.partitions |= device.contains("consumesCounters");
    features.capacity |= device.contains("allowMultipleAllocations");
    features.taints |= device.contains("taints");
  }
  return features;
}

bool SlicePublisher::write(ApiClient& api) {
  std::unique_lock lock(mutex_);
  const auto wanted = is_listed_ ? wanted_ : nullptr;
  auto seen = seen_;
  const bool must_probe = must_probe_;
  lock.unlock();

  // The scheduler heeds only the slices of a pool's highest generation.
  int64_t generation = 0;
  for (const auto& [name, slice] : seen) generation = std::max(generation, slice.pool_generation);
  const auto is_current = [&](const auto& item) {
    return item.second.pool_generation == generation && item.second.digest == wanted->digest;
  };
  if (wanted && std::ranges::none_of(seen, is_current)) ++generation;
  std::vector<size_t> due;
  auto unwanted = wanted ? seen : decltype(seen)();
  for (size_t i = 0; wanted && i < wanted->specs.size(); ++i) {
    const auto known = seen.find(slice_name(node_, concat(i)));
    if (known == seen.end() || !is_current(*known)) due.push_back(i);
    unwanted.erase(slice_name(node_, concat(i)));
  }
  if (must_probe || !due.empty()) {
    const auto features = find_features(api);
    lock.lock();
    must_probe_ = false;
    if (std::exchange(state_.features, features) != features) changed_.notify();
    lock.unlock();
    if (!due.empty() && wanted->features != features) return false;
  }
  const auto node_uid = string_at(cluster_.view().node, {"metadata", "uid"});
  for (const size_t i : due) {
    const auto name = slice_name(node_, concat(i));
    auto slice = slice_of(name, Json::parse(wanted->specs[i]), generation, wanted->specs.size());
    auto& metadata = slice["metadata"];
    metadata["annotations"][kDigestKey] = wanted->digest;
    if (!node_uid.empty()) {
      metadata["ownerReferences"].push_back(
          {{"apiVersion", "v1"}, {"kind", "Node"}, {"name", node_}, {"uid", node_uid}, {"controller", true}});
    }
    if (seen.contains(name)) metadata["resourceVersion"] = concat(seen[name].version);
    const auto written = seen.contains(name) ? api.call("PUT", paths::object(paths::resource_slices(), name), slice)
                                             : api.call("POST", paths::resource_slices(), slice);
    update([&] { note(written, true); });
  }
  for (const auto& [name, slice] : unwanted) {
    try {
      api.call("DELETE", paths::object(paths::resource_slices(), name));
    } catch (const ApiError& error) {
      if (error.status != 404) throw;
    }
    update([&, &name = name] { seen_.erase(name); });
  }
  lock.lock();
  if (wanted && wanted == wanted_ && !std::exchange(state_.is_written, true)) changed_.notify();
  return !due.empty() || !unwanted.empty();
}

void SlicePublisher::keep_writing(ApiClient& api, const EventFd& stop) {
  using namespace std::chrono_literals;
  Backoff backoff;
  int streak = 0;
  auto last_write = std::chrono::steady_clock::now();
  for (std::chrono::milliseconds wait{};;) {
    pollfd waits[] = {{work_.fd(), POLLIN, 0}, {stop.fd(), POLLIN, 0}};
    ::poll(waits, std::size(waits), -1);
    // The kubelet wipes slices one after another, and they are best put back together.
    if (stop.wait(std::max(std::exchange(wait, {}), 50ms))) return;
    work_.clear();
    const auto now = std::chrono::steady_clock::now();
    if (now - last_write > 2min) {
      backoff.reset();
      streak = 0;
    }
    std::string problem;
    int status = 0;
    try {
      if (write(api)) {
        // Another writer that undoes each change must not draw the agent into a race.
        if (++streak > 60) wait = backoff.next();
        last_write = now;
        ::malloc_trim(0);
      }
    } catch (const Error& error) {
      status = api_status(error);
      // A conflict only means that the watch is about to bring news.
      if (status != 409) problem = one_line(error);
      wait = status == 409 && ++streak <= 60 ? 100ms : backoff.next(retry_after(error));
      last_write = now;
      work_.notify();
    }
    const std::lock_guard lock(mutex_);
    state_.is_refused = status == 403 || status == 404;
    if (std::exchange(state_.problem, problem) != problem) changed_.notify();
  }
}

}  // namespace davit
