#include "agent/agent.h"

#include "agent/host_view.h"

namespace davit {

std::vector<Flag> agent_flags() {
  std::vector<Flag> flags = {
      {"node-name", "NAME", "this node's name in the cluster", "NODE_NAME"},
      {"config-file", "FILE", "the configuration; it is read again when it changes", "CONFIG_FILE"},
      {"config-map", "NAME", "a ConfigMap of configurations, from which a node label picks", "CONFIG_MAP"},
      {"mig-config-map", "NAME", "a ConfigMap with a config file of mig-parted's", "MIG_CONFIG_MAP"},
      {"default-config", "NAME", "the one for a node without that label", "DEFAULT_CONFIG"},
      {"fallback-strategies", "LIST", "failing that: named, single, empty", "FALLBACK_STRATEGIES"},
      {"namespace", "NAME", "of the ConfigMap and the DaemonSet", "POD_NAMESPACE"},
      {"daemon-set", "NAME", "the agent lets go of the node when this is deleted", "DAEMON_SET"},
      {"host-root", "DIR", "in a pod, where the host's root is mounted", "HOST_ROOT"},
      {"host-folder", "DIR", "for programs and the driver store; one that allows programs by default", "HOST_FOLDER"},
      {"kubelet-socket", "FILE", "the kubelet's device plugin socket", "KUBELET_SOCKET"},
      {"kubelet-root", "DIR", "the kubelet's --root-dir; found from the running kubelet by default", "KUBELET_ROOT"},
      {"runtime-socket", "FILE", "the container runtime's socket, if it is in no usual place", "RUNTIME_SOCKET"}};
  for (auto& flag : exporter_flags()) flags.push_back(std::move(flag));
  return flags;
}

void run_agent(const Arguments& arguments, const EventFd& stop, const EventFd& reload) {
  read_config("", "the flags", arguments);  // a wrong flag is a wrong call, not an event
  const bool is_in_cluster = arguments.has("node-name");
  if (!is_in_cluster && arguments.has("host-root"))
    throw BadInput("--host-root is for a pod, but no node is named", "set NODE_NAME");
  enter_host_root(arguments.value("host-root"));
  (is_in_cluster ? make_cluster_agent(arguments) : make_host_agent(arguments))->run(stop, reload);
}

}  // namespace davit
