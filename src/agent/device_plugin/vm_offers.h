#pragma once

#include "agent/config.h"
#include "kubelet/device_plugin.h"
#include "sharing/passthrough.h"

namespace davit {

/// Whether the configuration, or the label by which NVIDIA's operator is told so, gives this node's GPUs to virtual
/// machines.
bool serves_vms(const Config& config, const Json& labels);

/// A resource for each type, as KubeVirt's `externalResourceProvider` expects.
std::map<std::string, PluginResource> make_vm_offers(const std::vector<VmDevice>& devices, const Config& config);

}  // namespace davit
