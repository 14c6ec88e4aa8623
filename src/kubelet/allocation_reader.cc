#include "kubelet/allocation_reader.h"

#include <thread>

#include "base/error.h"
#include "base/file.h"
#include "host/processes.h"
#include "k8s/checkpoint.h"
#include "kubelet/channel.h"
#include "kubelet/sockets.h"
#include "pod_resources.grpc.pb.h"
#include "usage/latency.h"

namespace davit {
namespace {

constexpr const char* kPodResourcesSocket = "pod-resources/kubelet.sock";
/// Seconds for which a restarted kubelet may not yet have heard of its pods.
constexpr int64_t kKubeletStartup = 60;
/// Seconds between a pod's allocation and its folder.
constexpr int64_t kAdmission = 2;

int64_t modified_at(const Path& path) {
  const auto status = status_of(path);
  return status ? status->st_mtime : 0;
}

/// The kubelet's table of sockets shows its root however that was set: by a flag, through k3s, or in a snap.
Path root_of_process(int pid, const Path& host_root) {
  const auto process = concat(under(host_root, "proc/"), pid);
  for (const auto& line : split(read_value(process + "/net/unix"), "\n")) {
    const auto end = line.rfind("/pod-resources/");
    if (end == std::string::npos) continue;
    const auto fields = split(std::string_view(line).substr(0, end), " ");
    if (fields.size() < 8) continue;
    const auto bound = join({fields.begin() + 7, fields.end()}, " ");
    const auto root = bound.starts_with('/') ? bound : under(read_link(process + "/cwd").value_or(""), bound);
    if (listener_of(under(root, kPodResourcesSocket)) == pid) return normalized(root);
  }
  return {};
}

v1::ListResponse list_pods(const Path& socket) {
  if (!is_listening(socket)) throw Error("nothing listens on " + socket);
  const Stopwatch stopwatch(Operation::kPodResources);
  const auto lister = v1::PodResourcesLister::NewStub(channel_to(socket));
  v1::ListResponse response;
  for (int tries = 1;; ++tries) {
    BriefCall call;
    const auto status = lister->List(&call, {}, &response);
    if (status.ok()) return response;
    // The kubelet limits the rate of all its clients together.
    if (status.error_code() != grpc::StatusCode::RESOURCE_EXHAUSTED || tries == 5)
      throw Error(concat(socket, " gives no list of pods: ", status.error_message()));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

void add_listed(const v1::ListResponse& response, KubeletAllocations& found) {
  for (const auto& pod : response.pods()) {
    for (const auto& container : pod.containers()) {
      for (const auto& claim : container.claims())
        found.claims.push_back({pod.name_space(), pod.name(), container.name(), {}, claim.name(), {}, {}});
      for (const auto& devices : container.devices()) {
        if (!devices.resource().starts_with("nvidia.com/")) continue;
        for (const auto& id : devices.ids())
          found.devices.push_back({pod.name_space(), pod.name(), container.name(), devices.resource(), {}, {}, {}, id});
      }
    }
  }
}

/// Gives the listed device of that checkpoint entry its uid and environment. Returns whether it is listed.
bool complete_listed(const Allocation& entry, std::vector<Allocation>& devices) {
  const auto listed = std::ranges::find_if(devices, [&](const Allocation& held) {
    return held.pod_uid.empty() && held.container == entry.container && held.id == entry.id;
  });
  if (listed == devices.end()) return false;
  listed->pod_uid = entry.pod_uid;
  listed->env = entry.env;
  return true;
}

/// Tells whether a pod of the checkpoint, whose devices the kubelet does not list, still has them.
class PodLiveness {
 public:
  PodLiveness(const v1::ListResponse& listed, Path root, Path host_root, bool is_checkpoint_fresh)
      : listed_(listed),
        root_(std::move(root)),
        host_root_(std::move(host_root)),
        is_checkpoint_fresh_(is_checkpoint_fresh) {}

  bool has_folder(const std::string& uid) const { return exists(folder_of(uid)); }

  bool is_live(const Allocation& held) {
    const auto folder = folder_of(held.pod_uid);
    if (!exists(folder)) return is_checkpoint_fresh_ || has_process(held.pod_uid);
    const auto is_it = [&](const auto& pod) { return pod.name_space() == held.name_space && pod.name() == held.pod; };
    const auto started = modified_at(under(root_, kPodResourcesSocket));
    const bool may_be_readmitted = std::time(nullptr) - started < kKubeletStartup && modified_at(folder) < started;
    const bool is_starting = list_folder(under(folder, "containers")).empty();
    return std::any_of(listed_.pods().begin(), listed_.pods().end(), is_it) || may_be_readmitted || is_starting ||
           has_process(held.pod_uid);
  }

 private:
  Path folder_of(const std::string& uid) const { return concat(root_, "/pods/", uid); }

  bool has_process(const std::string& uid) {
    if (!running_) {
      running_.emplace();
      const auto proc = under(host_root_, "proc");
      for (const auto& pid : list_folder(proc)) {
        if (parse_number(pid)) running_->insert(pod_uid_in(read_value(concat(proc, "/", pid, "/cgroup"))));
      }
    }
    return running_->contains(uid);
  }

  const v1::ListResponse& listed_;
  const Path root_, host_root_;
  const bool is_checkpoint_fresh_;
  std::optional<std::set<std::string>> running_;
};

}  // namespace

std::pair<std::string, std::string> name_of_pod(const std::string& uid, const Path& host_root) {
  for (const auto& name : list_folder(under(host_root, "var/log/pods"))) {
    if (const auto parts = split(name, "_"); parts.size() == 3 && parts[2] == uid) return {parts[0], parts[1]};
  }
  return {};
}

AllocationReader::AllocationReader(Path plugin_socket, Path root, Path host_root)
    : plugin_socket_(std::move(plugin_socket)),
      given_root_(std::move(root)),
      host_root_(std::move(host_root)),
      root_(parent_of(parent_of(plugin_socket_))) {}

Path AllocationReader::root() {
  if (!given_root_.empty()) return given_root_;
  const std::lock_guard lock(mutex_);
  const auto kubelet = identity_of(plugin_socket_);
  if (kubelet == root_found_for_) return root_;
  const auto pid = listener_of(plugin_socket_);
  if (!pid) return root_;
  const auto found = is_listening(under(root_, kPodResourcesSocket)) ? root_ : root_of_process(*pid, host_root_);
  if (found.empty()) return root_;  // it may not have opened that socket yet
  root_found_for_ = kubelet;
  return root_ = found;
}

KubeletAllocations AllocationReader::read(bool with_claims) {
  const auto checkpoint = under(parent_of(plugin_socket_), name_of(kKubeletCheckpoint));
  const auto folder = root();
  KubeletAllocations found;
  std::vector<Allocation> entries;
  try {
    entries = read_checkpoint(checkpoint);
  } catch (const Error& error) {
    found.why_unknown = cause_of(error);
  }
  std::set<std::string> deleted;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(entries, [&](const Allocation& entry) {
      return deleted_.contains(entry.pod_uid) && (deleted.insert(entry.pod_uid), true);
    });
  }
  // The kubelet writes its checkpoint before a pod starts, so with no entry there is nobody, whether it answers or not.
  const bool is_anybody = !entries.empty() || !found.why_unknown.empty();
  if (!is_anybody && !with_claims && exists(checkpoint)) return found;

  v1::ListResponse listed;
  try {
    const auto socket = under(folder, kPodResourcesSocket);
    listed = list_pods(socket);
    if (listed.pods().empty() && std::time(nullptr) - modified_at(socket) < kKubeletStartup)
      throw Error("the kubelet has only just started");
  } catch (const Error& error) {
    if (is_anybody) found.why_unknown = cause_of(error);
  }
  add_listed(listed, found);

  const bool is_fresh = std::abs(std::time(nullptr) - modified_at(checkpoint)) < kAdmission;
  PodLiveness pods(listed, folder, host_root_, is_fresh);
  for (auto& held : entries) {
    if (complete_listed(held, found.devices)) continue;
    std::tie(held.name_space, held.pod) = name_of_pod(held.pod_uid, host_root_);
    if (!found.why_unknown.empty() || pods.is_live(held)) {
      found.devices.push_back(held);
    } else if (!pods.has_folder(held.pod_uid)) {
      deleted.insert(held.pod_uid);
    }
  }
  const std::lock_guard lock(mutex_);
  deleted_ = std::move(deleted);
  return found;
}

}  // namespace davit
