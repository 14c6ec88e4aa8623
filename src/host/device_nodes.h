#pragma once

#include "host/host.h"
#include "host/settings.h"

namespace davit {

/// Finds the device nodes below `dev_root`, and makes the driver's own where they are missing or have an old major, if
/// the caller and the module's parameters allow.
class DeviceNodes {
 public:
  DeviceNodes(const Settings& settings, Path dev_root);

  /// The control nodes, and those of `gpus`.
  std::vector<DeviceNode> basic(const std::vector<Gpu>& gpus) const;

  /// NVML shows no GPU or MIG instance whose nodes are missing.
  void make_nodes_for_nvml(const std::vector<Gpu>& gpus) const;

  /// The GPUs that the caller's device cgroup keeps it from. Opens none, as that would initialise it.
  std::vector<int> minors_denied_by_cgroup() const;

  /// Fills in all of the node's devices and its IMEX channels.
  void complete(Host& host) const;

  /// A node that davit never makes.
  std::optional<DeviceNode> existing(DeviceNode::Role role, const Path& path, const std::string& owner = {}) const;

 private:
  std::optional<DeviceNode> ensure(DeviceNode node, const std::string& driver, bool may_create) const;
  std::optional<DeviceNode> ensure_plain(DeviceNode::Role role, const Path& path, const std::string& driver,
                                         unsigned minor, const std::string& owner = {}) const;
  std::optional<DeviceNode> capability(DeviceNode::Role role, const Path& name, const std::string& owner = {}) const;

  const Settings& settings_;
  Path dev_root_;
  std::map<std::string, unsigned> majors_;
  std::map<std::string, std::string> params_;
};

/// Makes the IMEX channels among `devices`, and links each device in /dev/char, where systemd looks for it when it
/// reloads a container's device rules.
void prepare_devices(const std::vector<DeviceNode>& devices, const Settings& settings);

/// Links the device as `folder`/MAJOR:MINOR. On failure `errno` says why.
bool link_by_number(const DeviceNode& device, const Path& folder);

/// Loads a module of the driver's by the host's modprobe, under Debian's name for it too. Returns what went wrong.
std::string load_module(const std::string& name, const Settings& settings);

}  // namespace davit
