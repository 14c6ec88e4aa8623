#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "agent/node/labels.h"
#include "k8s/api_client.h"

namespace davit {

/// All of the agent's dealings with the API server. They have threads of their own, so that the GPUs are served
/// whatever becomes of it.
class ClusterLink {
 public:
  struct Names {
    std::string node;
    std::string name_space;
    std::string config_map;  ///< none if empty
    std::string mig_config_map;
  };

  /// What was last heard. Null is not yet known.
  struct View {
    Json labels;
    Json configs;  ///< the ConfigMap's data; false if there is no such ConfigMap
    std::string problem;
    Json mig_configs = {};  ///< the same for the MIG configurations; empty if no ConfigMap is named
    Json node = {};         ///< only its metadata, spec and the parts of its status that davit writes
  };

  /// Sets `changed` when the view changes.
  ClusterLink(Names names, const EventFd& changed, std::function<Credentials()> credentials);
  ~ClusterLink();

  View view() const;

  /// The Node is left alone until the first call.
  void publish(const Labels& labels, bool taint, const Labels& capacity);

  /// Posts an event about the Node.
  void announce(const std::string& reason, const std::string& message, bool warning);

  void announce_about(const Json& subject, const std::string& reason, const std::string& message, bool warning = true);

  /// Keeps one of davit's annotations on the Node at that value; null removes it.
  void annotate(const std::string& key, const Json& value);

  /// Stops keeping it, so that the controller may write it.
  void leave_annotation(const std::string& key);
  /// Keeps a condition of the Node at that status, reason and message; null removes it.
  void set_condition(const std::string& type, const Json& condition);

  /// Starts a thread that can see the credentials. `work` must return once `stop` is set, which it is when the
  /// returned thread is destroyed.
  std::jthread spawn(std::function<void(ApiClient&, const EventFd& stop)> work);

  const Names& names() const { return names_; }

  /// An object; null if there is none. It can take five seconds, so it is not for the loop's thread.
  Json get(const std::string& path);

  /// Waits until all that was published and announced is written, for `timeout` at most.
  void flush(std::chrono::seconds timeout);

  /// Whether that DaemonSet is being deleted.
  bool is_being_removed(const std::string& daemon_set);

  const ApiClient& api() const { return api_; }

 private:
  void watch_object(const std::string& collection, const std::string& name,
                    const std::function<void(const Json&)>& store);
  void note_problem(const std::string& source, const std::string& problem);
  void watch_config_map(const std::string& name, Json& data);
  void write_changes();
  bool patch_node(const Json& patch, std::string_view part = {});
  void update(const std::function<void()>& change);

  const Names names_;
  const EventFd& changed_;
  const std::function<Credentials()> credentials_;
  EventFd stop_;
  ApiClient api_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  Json node_;
  Json configs_;
  Json mig_configs_;
  std::map<std::string, std::string> problems_;
  struct Wanted {
    Labels labels;
    bool taint;
    Labels capacity;
  };
  std::optional<Wanted> wanted_;
  Json annotations_ = Json::object();
  Json conditions_ = Json::object();
  std::deque<Json> events_;
  bool dirty_ = false;
  bool writing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace davit
