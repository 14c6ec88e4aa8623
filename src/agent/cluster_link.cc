#include "agent/cluster_link.h"

#include "agent/host_view.h"
#include "agent/node/node_patch.h"
#include "agent/removal.h"
#include "base/log.h"
#include "k8s/backoff.h"
#include "k8s/cap_names.h"
#include "k8s/event.h"
#include "k8s/paths.h"
#include "k8s/remedy.h"
#include "k8s/watch.h"

namespace davit {
namespace {

constexpr size_t kMaxQueuedEvents = 32;
constexpr int kPromptWrites = 30;

/// A Node's status is most of it, and changes all the time.
Json essence_of(const Json& node) {
  Json kept;
  if (node.is_null()) return kept;
  for (const auto* key : {"resourceVersion", "uid", "labels", "annotations"}) {
    kept["metadata"][key] = at(node, {"metadata", key});
  }
  kept["spec"] = at(node, {"spec"});
  for (const auto& condition : at(node, {"status", "conditions"})) {
    if (string_at(condition, {"type"}).starts_with("GPU")) kept["status"]["conditions"].push_back(condition);
  }
  for (const auto& item : at(node, {"status", "capacity"}).items()) {
    if (is_cap_resource(item.key())) kept["status"]["capacity"][item.key()] = item.value();
  }
  return kept;
}

}  // namespace

ClusterLink::ClusterLink(Names names, const EventFd& changed, std::function<Credentials()> credentials)
    : names_(std::move(names)), changed_(changed), credentials_(std::move(credentials)), api_(credentials_, stop_) {
  threads_.emplace_back([this] {
    watch_object(k8s::paths::nodes(), names_.node, [this](const Json& node) {
      node_ = essence_of(node);
      problems_["absent"] = node.is_null() ? concat("there is no Node called ", names_.node, "; check NODE_NAME") : "";
    });
  });
  if (!names_.config_map.empty()) watch_config_map(names_.config_map, configs_);
  if (names_.mig_config_map.empty()) mig_configs_ = Json::object();
  if (!names_.mig_config_map.empty()) watch_config_map(names_.mig_config_map, mig_configs_);
  threads_.emplace_back([this] { write_changes(); });
}

void ClusterLink::watch_config_map(const std::string& name, Json& data) {
  threads_.emplace_back([this, &name, &data] {
    watch_object(k8s::paths::config_maps(names_.name_space), name,
                 [&](const Json& map) { data = map.is_null() ? Json(false) : map.value("data", Json::object()); });
  });
}

ClusterLink::~ClusterLink() {
  stop_.notify();
  update([] {});
}

void ClusterLink::update(const std::function<void()>& change) {
  const std::lock_guard lock(mutex_);
  change();
  dirty_ = true;
  work_.notify_all();
}

void ClusterLink::watch_object(const std::string& collection, const std::string& name,
                               const std::function<void(const Json&)>& store) {
  enter_pod_root();
  run_watch(api_, {.collection = collection,
                   .name = name,
                   .on_object =
                       [&](const Json& object) {
                         update([&] { store(object); });
                         changed_.notify();
                       },
                   .on_problem = [&](const std::string& problem) { note_problem(collection + name, problem); },
                   .pause = [&](auto wait) { return !stop_.wait(wait); }});
}

void ClusterLink::note_problem(const std::string& source, const std::string& problem) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(problems_[source], problem) != problem) changed_.notify();
}

ClusterLink::View ClusterLink::view() const {
  const std::lock_guard lock(mutex_);
  View view{at(node_, {"metadata", "labels"}), configs_, {}, mig_configs_, node_};
  if (!node_.is_null() && view.labels.is_null()) view.labels = Json::object();
  for (const auto& [source, problem] : problems_) {
    if (view.problem.empty()) view.problem = problem;
  }
  return view;
}

void ClusterLink::publish(const Labels& labels, bool taint, const Labels& capacity) {
  update([&] { wanted_ = {labels, taint, capacity}; });
}

void ClusterLink::annotate(const std::string& key, const Json& value) {
  if (const std::lock_guard lock(mutex_); annotations_.contains(key) && annotations_[key] == value) return;
  update([&] { annotations_[key] = value; });
}

void ClusterLink::leave_annotation(const std::string& key) {
  const std::lock_guard lock(mutex_);
  annotations_.erase(key);
}

void ClusterLink::set_condition(const std::string& type, const Json& condition) {
  if (const std::lock_guard lock(mutex_); conditions_.contains(type) && conditions_[type] == condition) return;
  update([&] { conditions_[type] = condition; });
}

void ClusterLink::announce(const std::string& reason, const std::string& message, bool warning) {
  announce_about(node_subject(names_.node), reason, message, warning);
}

void ClusterLink::announce_about(const Json& subject, const std::string& reason, const std::string& message,
                                 bool warning) {
  update([&] {
    if (events_.size() == kMaxQueuedEvents) events_.pop_back();
    events_.push_back(make_event(subject, reason, for_remote_reader(message, names_.node), warning,
                                 {{"component", "davit-node"}, {"host", names_.node}}));
  });
}

void ClusterLink::flush(std::chrono::seconds timeout) {
  std::unique_lock lock(mutex_);
  work_.wait_for(lock, timeout, [&] { return !dirty_ && !writing_; });
}

std::jthread ClusterLink::spawn(std::function<void(ApiClient&, const EventFd&)> work) {
  return std::jthread([this, work = std::move(work)](const std::stop_token& token) {
    enter_pod_root();
    const EventFd stop;
    const std::stop_callback notify(token, [&] { stop.notify(); });
    ApiClient api(credentials_, stop, &api_);
    work(api, stop);
  });
}

Json ClusterLink::get(const std::string& path) {
  Json object;
  try {
    run_in_pod_root([&] { object = api_.call("GET", path, {}, std::chrono::seconds(5)); });
  } catch (const ApiError& error) {
    if (error.status != 404) throw;
  }
  return object;
}

bool ClusterLink::is_being_removed(const std::string& daemon_set) {
  bool answer = false;
  run_in_pod_root([&] { answer = davit::is_being_removed(api_, names_.name_space, daemon_set); });
  return answer;
}

bool ClusterLink::patch_node(const Json& patch, std::string_view part) {
  if (patch.is_null()) return false;
  const bool has_conditions = !at(patch, {"status", "conditions"}).is_null();
  const auto patched = essence_of(
      api_.call(has_conditions ? kStrategicPatch : "PATCH", concat(k8s::paths::node(names_.node), part), patch));
  update([&] {
    // The watch may already have brought something newer.
    if (at(node_, {"metadata", "resourceVersion"}) == patch["metadata"]["resourceVersion"]) node_ = patched;
  });
  return true;
}

void ClusterLink::write_changes() {
  enter_pod_root();
  Backoff backoff;
  int streak = 0;
  auto last_write = std::chrono::steady_clock::now();
  for (std::chrono::milliseconds wait{}; !stop_.wait(wait);) {
    std::unique_lock lock(mutex_);
    writing_ = false;
    work_.notify_all();
    work_.wait(lock, [&] { return dirty_ || stop_.is_set(); });
    dirty_ = false;
    writing_ = true;
    const auto node = node_;
    const auto wanted = wanted_;
    const auto annotations = annotations_;
    const auto conditions = conditions_;
    const auto event = events_.empty() ? Json() : events_.front();
    lock.unlock();

    wait = {};
    const auto attempt = [&](const std::string& what, const std::function<void()>& write) {
      try {
        write();
        note_problem(what, {});
      } catch (const Error& error) {
        // A conflict only means that the watch is about to bring a newer Node.
        const bool conflict = api_status(error) == 409;
        if (!conflict) note_problem(what, concat("cannot write ", what, ": ", one_line(error)));
        wait = std::max(wait, conflict && ++streak <= kPromptWrites ? jittered(std::chrono::milliseconds(100))
                                                                    : backoff.next(retry_after(error)));
        update([] {});
      }
    };
    const auto now = std::chrono::steady_clock::now();
    if (now - last_write > std::chrono::minutes(2)) {
      backoff.reset();
      streak = 0;
    }
    const auto writes = api_.writes.load();
    if (wanted && !node.is_null()) {
      // Apart, because a kubelet's own credentials may set labels but no taint.
      attempt("the Node", [&] {
        // Another writer that undoes each change must not draw the agent into a race.
        if (patch_node(label_patch(node, wanted->labels)) || patch_node(taint_patch(node, wanted->taint)) ||
            patch_node(capacity_patch(node, wanted->capacity), "/status")) {
          wait = ++streak > kPromptWrites ? backoff.next() : wait;
        }
      });
    }
    // After a write, `node` is out of date and the loop comes round again; after a refusal it is not.
    if (!node.is_null() && (api_.writes == writes || wait.count() > 0)) {
      attempt("the Node's state", [&] {
        if (patch_node(annotation_patch(node, annotations)) ||
            patch_node(condition_patch(node, conditions), "/status")) {
          wait = std::max(wait, ++streak > kPromptWrites ? std::chrono::milliseconds(1000) : wait);
        }
      });
    }
    if (!event.is_null()) {
      attempt("an event", [&] {
        try {
          api_.call("POST", path_for_event(event), event);
        } catch (const ApiError& error) {
          // A pod's namespace may have gone, and its event must not hold up the rest.
          if (error.status / 100 != 4 || error.status == 429 || !event["involvedObject"].contains("namespace")) throw;
        }
        update([&] { events_.pop_front(); });
      });
    }
    if (api_.writes != writes) last_write = now;
  }
}

}  // namespace davit
