// The layers of the kubelet: whether a plugin offers it the GPUs, and how it aligns them with CPUs.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/yaml.h"
#include "diagnose/doctor_exam.h"
#include "inject/cdi_registry.h"
#include "k8s/checkpoint.h"
#include "k8s/resource_names.h"
#include "plan/select.h"

namespace davit::doctor {
namespace {

bool accepts_connections(const Path& socket) {
  const Fd client(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (socket.copy(address.sun_path, sizeof address.sun_path - 1) < socket.size()) return false;
  return ::connect(client.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN;
}

const Process* find_kubelet(const Exam& exam) {
  for (const auto* name : {"kubelet", "kubelite", "k3s-server", "k3s-agent", "k3s"}) {
    if (const auto* process = exam.process(name)) return process;
  }
  return nullptr;
}

std::string kubelet_flag(const Process& kubelet, const std::string& flag) {
  if (auto value = kubelet.option("--" + flag); !value.empty()) return value;
  for (const auto& word : kubelet.arguments()) {
    if (auto value = cut(word, flag + "=").second; !value.empty()) return value;  // k3s's --kubelet-arg
  }
  return {};
}

/// One of the kubelet's settings. A flag beats the drop-in files, which beat the config file.
std::string kubelet_setting(const Exam& exam, const std::string& flag, std::string_view key) {
  const auto* kubelet = find_kubelet(exam);
  Strings files = {kubelet ? kubelet->option("--config") : "/var/lib/kubelet/config.yaml"};
  if (kubelet) {
    if (auto value = kubelet_flag(*kubelet, flag); !value.empty()) return value;
    const auto folder = kubelet->option("--config-dir");
    for (const auto& name : folder.empty() ? Strings() : list_folder(exam.settings.on_host(folder))) {
      if (name.ends_with(".conf")) files.push_back(under(folder, name));
    }
  }
  std::string value = "none";
  for (const auto& file : files) {
    const auto set = file.empty() ? "" : string_at(parse_yaml(read_value(exam.settings.on_host(file)), file), {key});
    if (!set.empty()) value = set;
  }
  return value;
}

/// A path below the kubelet's --root-dir.
Path in_kubelet_root(const Exam& exam, const Path& path) {
  const auto* kubelet = find_kubelet(exam);
  const auto root = kubelet ? kubelet_flag(*kubelet, "root-dir") : "";
  return exam.settings.on_host(under(root.empty() ? "var/lib/kubelet" : root, path));
}

void check_allocations(Exam& exam, const Path& checkpoint) {
  Strings gone;
  for (const auto& held : read_checkpoint(checkpoint)) {
    // The checkpoint keeps a deleted pod until the next allocation.
    if (!exists(in_kubelet_root(exam, "pods/" + held.pod_uid))) continue;
    const bool is_gpu = held.id.starts_with("GPU-") || held.id.starts_with("MIG-");
    if (is_gpu && !find_device(*exam.host, cut(held.id, "::").first))
      gone.push_back(concat("pod ", held.pod_uid, " holds ", held.id));
  }
  if (!gone.empty())
    exam.error("kubelet-stale-allocation",
               "pods hold GPUs that this node no longer has, so their containers cannot start", "delete those pods",
               gone);
}

/// Returns what the kubelet's record says that it was offered.
std::string check_record(Exam& exam, const Strings& plugins) {
  const auto path = exam.settings.on_host(kKubeletCheckpoint);
  const auto text = read_file(path, 64 * kMiB);
  Json record;
  try {
    record = parse_json(text.value_or("{}"), path);
  } catch (const BadInput&) {
    exam.error("kubelet-checkpoint-corrupt", concat("the kubelet's record of devices, ", path, ", is damaged"),
               "drain the node, remove the file, and restart the kubelet");
    return {};
  }
  Strings offers;
  size_t healthy = 0;
  for (const auto& resource : at(record, {"Data", "RegisteredDevices"}).items()) {
    if (!is_gpu_resource(resource.key())) continue;
    offers.push_back(concat(resource.value().size(), " ", resource.key()));
    healthy += resource.value().size();
    exam.facts["kubelet"]["registered"][resource.key()] = resource.value();
  }
  if (offers.empty()) {
    exam.error("device-plugin-not-registered",
               "a device plugin is listening, but the kubelet has recorded no GPU resource from it",
               "read the plugin's log, and restart its pod", plugins);
  } else if (healthy == 0 && !exam.driver_is_down) {
    exam.error(
        "kubelet-no-healthy-gpu", "the device plugin reports no healthy GPU, so the node offers none",
        "read the plugin's log and the node's events; NVIDIA's plugin keeps a GPU unhealthy until its pod restarts",
        offers);
  }
  if (exam.host && !exam.driver_is_down && !exam.host->is_partial) check_allocations(exam, path);
  return "it is offered " + join(offers, ", ");
}

/// NVIDIA's plugin only sets a variable, unless it writes CDI specs.
void check_route(Exam& exam, const Strings& plugins) {
  const CdiRegistry registry(exam.settings.spec_dirs);
  const auto is_plugins = [](const CdiRegistry::Spec& spec) {
    return string_at(spec.content, {"kind"}).starts_with("k8s.device-plugin.nvidia.com/");
  };
  const auto is_nvidias = [](const Path& socket) { return name_of(socket).starts_with("nvidia-"); };
  if (!exam.has_daemon || exam.has_gpu_handler || std::ranges::none_of(plugins, is_nvidias) ||
      std::ranges::any_of(registry.specs(), is_plugins))
    return;
  exam.error(
      "engine-not-configured",
      "NVIDIA's device plugin needs the runtime handler nvidia, which the engine lacks, so pods start with no GPU",
      "run `davit setup --set-as-default`, and restart the engine");
}

}  // namespace

std::string check_kubelet(Exam& exam) {
  const auto folder = exam.settings.on_host(parent_of(kKubeletCheckpoint));
  const auto socket = under(folder, "kubelet.sock");
  if (!find_kubelet(exam) && !exists(socket)) return exam.skip("this host runs no kubelet");
  if (!accepts_connections(socket)) {
    if (errno == EACCES) return exam.skip("only root may ask the kubelet");
    exam.error("kubelet-down", concat("the kubelet is not listening on ", socket),
               "see why with: systemctl status kubelet; journalctl -u kubelet");
    return {};
  }
  Strings live;
  Strings dead;
  for (const auto& name : list_folder(folder)) {
    if (name.ends_with(".sock") && is_for_gpus(name))
      (accepts_connections(under(folder, name)) ? live : dead).push_back(under(folder, name));
  }
  if (live.empty()) {
    if (accepts_connections(in_kubelet_root(exam, "plugins/gpu.nvidia.com/dra.sock")))
      return "a DRA driver serves the GPUs";
    for (auto& path : dead) path.insert(0, "nothing listens on ");
    exam.error("device-plugin-down",
               "no device plugin offers this node's GPUs to the kubelet, so new GPU pods cannot run here",
               "see why davit-node or NVIDIA's plugin is not running: kubectl get pods -A -o wide --field-selector "
               "spec.nodeName=NODE",
               dead);
    return {};
  }
  const auto own = std::ranges::count_if(live, [](const Path& path) { return name_of(path).starts_with("davit-"); });
  if (own > 0 && own < std::ssize(live)) {
    exam.error(
        "device-plugin-conflict",
        "davit-node and another device plugin both serve the GPUs, and the kubelet follows whichever registered last",
        "remove one from this node", live);
  }
  check_route(exam, live);
  return check_record(exam, live);
}

std::string check_topology(Exam& exam) {
  if (!find_kubelet(exam) && !exists(exam.settings.on_host("var/lib/kubelet/config.yaml")))
    return exam.skip("this host runs no kubelet");
  const auto policy = kubelet_setting(exam, "topology-manager-policy", "topologyManagerPolicy");
  const auto cpu_policy = kubelet_setting(exam, "cpu-manager-policy", "cpuManagerPolicy");
  exam.facts["kubelet"]["policies"] = {{"topology", policy}, {"cpu", cpu_policy}};
  const Strings policies = {"none", "best-effort", "restricted", "single-numa-node"};
  if (!contains(policies, policy)) {
    exam.error("topology-policy-invalid",
               concat("the kubelet does not start with the topology manager policy ", quote(policy)),
               "use one of: " + join(policies, ", "));
    return {};
  }
  if (!exam.host) return exam.skip("the GPUs are not known");
  std::map<int, size_t> gpus_by_numa_node;
  size_t most = 0;
  for (const auto& gpu : exam.host->gpus) {
    if (gpu.place.numa_node) most = std::max(most, ++gpus_by_numa_node[*gpu.place.numa_node]);
  }
  const bool is_spread = gpus_by_numa_node.size() > 1;
  if (policy == "none")
    return is_spread ? "policy none, so a pod's CPUs may be on the other socket from its GPUs" : "policy none";
  if (policy == "single-numa-node" && is_spread) {
    exam.warning("topology-policy-limits-pods",
                 concat("under the policy single-numa-node, a container that asks for more than ", counted(most, "GPU"),
                        " is scheduled here and then fails with TopologyAffinityError"),
                 "use restricted or best-effort if pods need more",
                 {concat("the ", exam.host->gpus.size(), " GPUs are on ", gpus_by_numa_node.size(), " NUMA nodes")});
  }
  if (gpus_by_numa_node.empty() && exists(exam.settings.on_host("sys/devices/system/node/node1"))) {
    exam.warning("topology-numa-unknown",
                 concat("the policy ", policy, " cannot align the GPUs, as the firmware gives them no NUMA node"),
                 "turn NUMA on in the BIOS, or give the VM the host's PCI topology");
  } else if (is_spread && cpu_policy != "static") {
    exam.warning(
        "topology-cpus-not-pinned",
        concat("the policy ", policy, " aligns no CPUs with the GPUs, as the CPU manager's policy is ", cpu_policy),
        "set cpuManagerPolicy: static, and give GPU pods whole CPUs with requests equal to limits");
  }
  return "policy " + policy;
}

}  // namespace davit::doctor
