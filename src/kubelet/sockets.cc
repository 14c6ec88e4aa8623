#include "kubelet/sockets.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "base/file.h"

namespace davit {

std::string identity_of(const Path& path) {
  const auto status = status_of(path);
  return status ? concat(status->st_ino, ":", status->st_mtim.tv_sec, ".", status->st_mtim.tv_nsec) : "";
}

std::optional<int> listener_of(const Path& socket) {
  sockaddr_un address{AF_UNIX, {}};
  socket.copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd client(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (::connect(client.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 && errno != EAGAIN) return {};
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(client.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

// By name, because asking a plugin for its devices would take health events from the kubelet's own stream.
Path find_live_plugin(const Path& folder, const Strings& resources) {
  for (const auto& name : list_folder(folder)) {
    const auto serves = [&](const std::string& resource) {
      return name == "nvidia-" + name_of(resource) + ".sock" || name == "kubevirt-" + name_of(resource) + ".sock";
    };
    const bool for_gpus = name.starts_with("nvidia-gpu") || name.starts_with("nvidia-mig-") ||
                          name.starts_with("nvidiaGPU") || name == "nvidia.sock";
    if ((for_gpus || std::ranges::any_of(resources, serves)) && is_listening(under(folder, name))) {
      return under(folder, name);
    }
  }
  return {};
}

}  // namespace davit
