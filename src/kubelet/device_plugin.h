#pragma once

#include <functional>
#include <map>
#include <memory>

#include "plan/edits.h"

namespace davit {

struct PluginDevice {
  std::string id;
  bool healthy = true;
  std::optional<int> numa_node;

  bool operator==(const PluginDevice&) const = default;
};

/// What the kubelet is to add to a container.
struct AllocateResponse {
  std::map<std::string, std::string> env;
  std::map<std::string, std::string> annotations;
  std::vector<Mount> mounts;
  std::vector<DeviceNode> devices;
  Strings cdi_devices;
};

/// One resource as it stands. The functions are called from any thread, and refuse by throwing.
struct PluginResource {
  std::vector<PluginDevice> devices;
  std::function<Strings(const Strings& available, const Strings& required, int size)> prefer;
  std::function<AllocateResponse(const Strings& ids)> allocate;
  /// If there is one, no container that has the resource starts while the plugin is away.
  std::function<void(const Strings& ids)> pre_start;
};

/// Serves one resource to the kubelet.
class DevicePlugin {
 public:
  /// `on_change` is called, from another thread, when the kubelet attaches or leaves.
  DevicePlugin(Path kubelet_socket, std::string resource, std::function<void()> on_change);
  ~DevicePlugin();

  /// Never waits.
  void offer(PluginResource offer);

  /// The devices whose ids have one of these UUIDs are unhealthy, whatever the offer says. Safe from any thread.
  void mark_unhealthy(const Strings& uuids);

  /// As the kubelet is told them.
  std::vector<PluginDevice> devices() const;

  /// Does whatever is missing for the kubelet to be watching the offer, and returns whether it is. It goes by the
  /// state of the sockets and not by events, so it is right however those of a restart interleave.
  bool keep_registered();

 private:
  class Service;
  struct Listener;
  struct Feed;

  Path kubelet_socket_;
  std::string resource_;
  Path socket_;
  std::function<void()> on_change_;
  const std::unique_ptr<Feed> feed_;
  std::unique_ptr<Listener> listener_;
};

}  // namespace davit
