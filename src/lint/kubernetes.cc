#include <cmath>

#include "base/error.h"
#include "k8s/resource_names.h"
#include "lint/formats.h"
#include "lint/workload.h"

namespace davit {
namespace {

constexpr size_t kMaxContainers = 1000;
constexpr size_t kMaxResources = 100;

constexpr Workload::Remedies kPodRemedies = {
    "add resources: {limits: {nvidia.com/gpu: 1}}",
    "mount a volume at /dev/shm with emptyDir: {medium: Memory, sizeLimit: 8Gi}",
    "set terminationGracePeriodSeconds to 120 or more", ", or a limit of nvidia.com/gpumem"};

/// Such as 500m or 16Gi.
std::optional<double> quantity(const Item& item) {
  const auto parsed = k8s::Quantity::parse(item.text);
  return parsed ? std::optional(parsed->to_double()) : std::nullopt;
}

class PodChecker {
 public:
  PodChecker(const Item& object, const Item& pod, Fleet& fleet, FileFindings& out)
      : pod_(pod), kind_(object["kind"].text), fleet_(fleet), out_(out) {
    const auto& metadata = object["metadata"];
    subject_ = concat(kind_.substr(0, 64), " ", quote(metadata[metadata["name"] ? "name" : "generateName"].text));
  }

  void run() {
    spec_ = read_placement(pod_);
    for (const auto* list : {"initContainers", "containers"}) {
      for (const auto& container : pod_[list])
        containers_.push_back({container, read_container(container, pod_[list].key != "containers")});
    }
    const auto first = std::ranges::find_if(containers_, [](const auto& one) { return one.workload.gpus.value > 0; });
    const bool has_gpus = first != containers_.end();
    if (has_gpus) {
      if (const auto requests = spec_.effective_requests(); !requests.empty())
        check_nodes(requests, first->workload.gpus.line);
      check_selectors();
    }
    for (auto& [container, workload] : containers_) {
      workload.may_go_without |= has_gpus || has_other_accelerator_;
      if (workload.why_shared.empty()) workload.why_shared = why_shared_;
      check_workload(workload, kPodRemedies, out_);
      if (workload.gpus.value == 0) continue;
      check_probes(container, workload);
      fleet_.check_image_on(landing_, container["image"], subject_, out_);
    }
  }

  /// For a mapping that is no pod, and that a controller makes into a container.
  void check_resources() {
    Workload it;
    it.subject = pod_.key.empty() ? subject_ : concat(quote(pod_.key), " of ", subject_);
    is_custom_ = true;
    read_gpus(pod_["resources"], spec_.containers.emplace_back().requests, it);
  }

 private:
  Workload read_container(const Item& container, bool is_init) {
    Workload it;
    it.subject = concat("container ", quote(container["name"].text), " of ", subject_);
    it.image = {container["image"].text, container["image"] ? container["image"].line : container.line};
    if (const auto& command = container["command"]) it.argv = {command.texts(), command.line};
    for (const auto& word : container["args"]) it.argv.value.push_back(word.text);
    if (it.argv.line == 0) it.argv.line = container["args"].line;
    for (const auto& variable : container["env"])
      it.env[variable["name"].text] = {variable["valueFrom"] ? "?" : variable["value"].text, variable.line};
    it.has_unseen_env = static_cast<bool>(container["envFrom"]);
    it.may_go_without = is_init;
    const auto& privileged = container["securityContext"]["privileged"];
    it.privileged = {privileged.is_true(), privileged.line};
    const auto& memory = container["resources"]["limits"]["memory"];
    it.memory_bytes = {quantity(memory), memory.line};
    auto& counted = (is_init ? spec_.init_containers : spec_.containers).emplace_back();
    counted.is_sidecar = container["restartPolicy"].text == "Always";
    read_gpus(container["resources"], counted.requests, it);
    it.shm_bytes = shm_of(container, it.gpus.line);
    const auto& grace = pod_["terminationGracePeriodSeconds"];
    it.grace_seconds = {quantity(grace).value_or(30), grace ? grace.line : pod_.line};
    it.grace_is_default = !grace;
    // A bare pod is seldom worth a checkpoint, unless it has a grace period of its own.
    it.runs_to_an_end = !is_init && (has_substring(kind_, "Job") || (kind_ == "Pod" && grace));
    return it;
  }

  void read_gpus(const Item& resources, k8s::Resources& requests, Workload& it) {
    const auto fail = [&](const Item& item, const char* id, const std::string& text, const std::string& remedy) {
      out_.add(item.line, {id, Severity::kError, it.subject + text, remedy});
      is_invalid_ = true;
    };
    const auto& limits = resources["limits"];
    if (limits.children.size() > kMaxResources) {
      throw BadInput(
          concat(out_.file, ":", limits.line, ": a container passes the limit of ", kMaxResources, " resources"),
          "name fewer");
    }
    for (const auto* section : {&limits, &resources["requests"]}) {
      for (const auto& item : *section) {
        has_other_accelerator_ |= is_other_accelerator(item.key) && item.text != "0";
        if (!is_gpu_resource(item.key) || has_substring(item.text, "$") || has_substring(item.text, "{{")) continue;
        if (is_custom_ && !has_substring(item.key, "/")) continue;  // its controller may spell it out
        const auto count = quantity(item);
        const auto& limit = limits[item.key];
        if (section != &limits && limit && quantity(limit) == count) continue;
        const bool is_offered =
            std::ranges::any_of(fleet_.nodes, [&](const auto& node) { return node.allocatable.contains(item.key); });
        if (const auto meant = meant_resource(item.key); !meant.empty() && !is_offered) {
          fail(item, "misspelt-resource",
               concat(" asks for ", quote(item.key), ", a misspelt resource name that no node offers"),
               "spell it as in " + meant);
        }
        if (!count || *count < 0 || *count != std::floor(*count)) {
          fail(item, "fractional-gpu",
               concat(" asks for ", quote(item.text), " of ", item.key, ", but a GPU cannot be fractional"),
               "ask for a whole number; to share a GPU, use time-slicing or MIG");
        }
        if (section != &limits) {
          fail(
              item, "request-not-limit",
              concat(" requests ", quote(item.text), " of ", item.key,
                     limit ? " with a limit of " + quote(limit.text) : " with no limit", ", and the two must be equal"),
              "give only the limit");
        }
        if (section == &limits || !limit)
          add_gpus(item, std::clamp(std::ceil(count.value_or(1)), 0.0, 1e6), requests, it);
      }
    }
    // A claim's devices are named elsewhere. With a CUDA image it is taken for one GPU.
    if (const auto& claims = resources["claims"]; claims && it.gpus.value == 0) {
      it.may_go_without = true;
      if (is_cuda_image(it.image.value)) it.gpus = {1, claims.line};
    }
    it.may_go_without |=
        std::ranges::any_of(limits, [](const Item& item) { return is_gpu_resource(item.key) && item.text != "0"; });
  }

  void add_gpus(const Item& item, double count, k8s::Resources& requests, Workload& it) {
    if (count == 0) return;
    requests[item.key] = k8s::Quantity(static_cast<int64_t>(count));
    if (item.key.ends_with(".shared")) it.why_shared = item.key + " is a replica of a GPU";
    if (item.key.ends_with("/gpucores")) it.why_shared = item.key + " asks for a part of a GPU";
    it.has_memory_cap |= has_substring(item.key, "/gpumem");
    if (it.gpus.line == 0 || !is_share_of_gpu(item.key)) it.gpus.line = item.line;
    if (!is_share_of_gpu(item.key)) it.gpus.value = static_cast<int>(std::min(it.gpus.value + count, 1e6));
  }

  Workload::Setting<std::optional<double>> shm_of(const Item& container, int line) const {
    if (pod_["hostIPC"].is_true()) return {};
    for (const auto& mount : container["volumeMounts"]) {
      if (normalized(mount["mountPath"].text) != "/dev/shm") continue;
      for (const auto& volume : pod_["volumes"]) {
        const auto& limit = volume["emptyDir"]["sizeLimit"];
        if (volume["name"].text == mount["name"].text) return {quantity(limit), limit.line};
      }
      return {};
    }
    return {kDefaultShmBytes, line};
  }

  void check_nodes(const k8s::Resources& requests, int line) {
    Strings reasons;
    // Without a cluster the taint's value is unknown, and so is its key where a provider has its own.
    bool is_kept_out = fleet_.nodes.empty() && spec_.node_name.empty() &&
                       std::ranges::none_of(spec_.tolerations, [](const k8s::Toleration& one) {
                         return one.tolerates({kGpuName, one.value, "NoSchedule"}) ||
                                (has_substring(lower(one.key + one.value), "gpu") && one.key != kGpuName);
                       });
    for (const auto& node : fleet_.nodes) {
      const auto why = why_not_on(node, spec_, requests);
      if (why.empty()) landing_.push_back(&node);
      if (!why.empty()) reasons.push_back(concat(node.name, ": ", why));
      is_kept_out |= why == concat("it has the taint ", kGpuName);
      if (why.empty() && parse_number(node.label("nvidia.com/gpu.replicas")) > 1)
        why_shared_ = node.name + " shares its GPUs";
    }
    if (is_kept_out) {
      out_.add(line, {"no-toleration", Severity::kWarning,
                      subject_ + " has no toleration for the taint of GPU nodes, and stays Pending where they have it",
                      "add tolerations: [{key: nvidia.com/gpu, operator: Exists}]"});
    }
    if (fleet_.nodes.empty() || !landing_.empty() || is_invalid_) return;
    out_.add(line, {"no-node-fits", Severity::kError,
                    subject_ + " fits no node that the cluster has now, and would stay Pending",
                    "change what it asks for, or add such a node", first_few(reasons)});
  }

  void check_selectors() {
    const auto check = [&](const std::string& key, const Strings& values, int line) {
      const auto text = join(values, ", ");
      if (text.ends_with("-SHARED") || (key.ends_with(".sharing-strategy") && !contains(values, "none")))
        why_shared_ = concat("it selects nodes by ", key, "=", text);
      if (key != "nvidia.com/gpu.product") return;
      out_.add(line, {"product-selector", Severity::kWarning,
                      concat(subject_, " selects nodes by the product name ", quote(text),
                             ", which differs between forms of one GPU, and changes with MIG and sharing"),
                      "require the property that it needs, with a node affinity such as:\n"
                      "- {key: davit.dev/compute-capability, operator: Gt, values: [\"79\"]}\n"
                      "- {key: nvidia.com/gpu.memory, operator: Gt, values: [\"40000\"]}"});
    };
    for (const auto& label : pod_["nodeSelector"]) check(label.key, {label.text}, label.line);
    const auto& required = pod_["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    for (const auto& term : required["nodeSelectorTerms"]) {
      for (const auto& one : term["matchExpressions"]) {
        if (one["operator"].text == "In") check(one["key"].text, one["values"].texts(), one["key"].line);
      }
    }
  }

  void check_probes(const Item& container, const Workload& workload) {
    const auto& liveness = container["livenessProbe"];
    const bool serves = contains(Strings{"Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"}, kind_) ||
                        container["readinessProbe"];
    if (container["startupProbe"] || (!liveness && !serves)) return;
    const auto timeout =
        quantity(liveness["initialDelaySeconds"]).value_or(0) +
        quantity(liveness["periodSeconds"]).value_or(10) * quantity(liveness["failureThreshold"]).value_or(3);
    const bool is_killed = liveness && timeout < 300;
    out_.add(
        liveness ? liveness.line : container.line,
        {"no-startup-probe", is_killed ? Severity::kWarning : Severity::kNote,
         concat(workload.subject, " has no startup probe, so ",
                is_killed ? concat("its liveness probe restarts it if loading takes over ", std::lround(timeout), " s")
                          : "nothing checks that its GPU works before it counts as started"),
         "add a startupProbe that allows for the slowest load; davit-probe checks the GPU"});
  }

  struct Checked {
    const Item& item;
    Workload workload;
  };

  const Item& pod_;
  const std::string& kind_;
  Fleet& fleet_;
  FileFindings& out_;
  std::string subject_;
  std::vector<Checked> containers_;
  k8s::Pod spec_;  ///< its containers request only GPUs
  std::vector<const ClusterNode*> landing_;
  std::string why_shared_;
  bool has_other_accelerator_ = false;
  bool is_custom_ = false;
  bool is_invalid_ = false;  ///< the API server would refuse it
};

/// Every workload kind, built in or custom, keeps a pod's spec somewhere, or at least its resources.
void find_pods(const Item& object, const Item& item, Fleet& fleet, FileFindings& out) {
  const auto outer = out.ignored_here;
  const auto& annotation = item["metadata"]["annotations"]["davit.dev/ignore"];
  const auto ids = split(annotation.text, ", ");
  if (annotation) check_rule_ids(ids, concat(out.file, ":", annotation.line));
  for (const auto& id : ids) add_once(out.ignored_here, id);
  const auto& containers = item["containers"];
  const bool is_pod = containers.kind == Item::Kind::kList;
  if (is_pod) {
    if (containers.children.size() + item["initContainers"].children.size() > kMaxContainers) {
      throw BadInput(
          concat(out.file, ":", containers.line, ": a pod passes the limit of ", kMaxContainers, " containers"),
          "split it");
    }
    PodChecker(object, item, fleet, out).run();
  } else if (item["resources"].kind == Item::Kind::kMap) {
    PodChecker(object, item, fleet, out).check_resources();
  }
  for (const auto& child : item) {
    const bool is_checked = is_pod && (child.key == "containers" || child.key == "initContainers");
    if (child.children.empty() || child.key == "status" || is_checked) continue;
    find_pods(child["kind"] && child["metadata"] ? child : object, child, fleet, out);
  }
  out.ignored_here = outer;
}

}  // namespace

void lint_manifest(const Item& object, Fleet& fleet, FileFindings& out) { find_pods(object, object, fleet, out); }

}  // namespace davit
