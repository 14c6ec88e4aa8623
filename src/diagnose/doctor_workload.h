#pragma once

// The top layer of `davit doctor`: one container or pod.

#include "diagnose/doctor_exam.h"
#include "k8s/pod.h"

namespace davit::doctor {

/// A container as its engine or its runtime's bundle describes it.
struct Workload {
  std::string id;
  std::string name;  ///< for messages
  std::string pod;   ///< NAMESPACE/NAME; empty outside Kubernetes
  int pid = 0;       ///< 0 unless it runs
  Variables env;
  std::string runtime;          ///< the handler or its program; empty if unknown
  bool engine_request = false;  ///< by `--gpus`, a CDI device or a device node
  bool oom_killed = false;
  int64_t memory_limit = 0;
  int64_t exit_code = 0;
  std::string start_error;
};

/// From Docker, Podman, or the bundles of containerd and CRI-O. BadInput if there is none, or more than one.
Workload find_container(const std::string& name);

/// The pod's running containers on this host, by their names in the pod.
std::vector<Workload> find_pod_containers(const std::string& pod);

std::string check_container(Exam& exam, const Workload& container);

/// Holds CUDA_VISIBLE_DEVICES against the GPUs that `who` has. An empty UUID is one that is not known.
void check_visible_devices(Exam& exam, const std::string& who, const std::string& value, const Strings& uuids,
                           bool is_main_process = true);

/// Warns if `env` speaks of work across nodes, for a container that has no RDMA device on a node that has some.
void check_wants_rdma(Exam& exam, const std::string& who, const Variables& env);

void report_oom_kill(Exam& exam, const std::string& what, const std::string& limit);

/// What the API server says about a pod.
struct PodView {     // NOLINT(bugprone-exception-escape): a null Json allocates nothing
  std::string name;  ///< NAMESPACE/NAME
  Json pod;          ///< null if it could not be had
  std::string why_not;
  Json nodes, pods, events;                     ///< lists, fetched only where they explain something
  Json claims = {}, classes = {}, slices = {};  ///< likewise, of DRA

  std::string node_name() const { return string_at(pod, {"spec", "nodeName"}); }
};
PodView fetch_pod(const std::string& name);

/// `running` is empty unless this is the pod's node.
std::string check_pod(Exam& exam, const PodView& view, const std::vector<Workload>& running);

/// Why the scheduler finds no node for a pod.
void explain_pending(Exam& exam, const PodView& view);

/// The counts of GPUs among `resources`, even under misspelt names.
std::map<std::string, int64_t> gpu_counts(const k8s::Resources& resources);

/// Why the scheduler keeps the pod off the node; empty if it is not for that reason.
std::string unmet_selector(const k8s::Pod& pod, const k8s::Node& node);
std::string untolerated_taint(const k8s::Pod& pod, const k8s::Node& node, bool is_builtin);

}  // namespace davit::doctor
