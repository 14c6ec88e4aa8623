#include "agent/device_plugin/vm_offers.h"

namespace davit {
namespace {

AllocateResponse answer_for_vm(const std::vector<VmDevice>& devices, const std::string& resource, const Strings& ids) {
  AllocateResponse answer;
  const auto add_node = [&](const std::string& name) {
    add_once(answer.devices, {.owner = {}, .path = "/dev/vfio/" + name, .host_path = "/dev/vfio/" + name});
  };
  add_node("vfio");
  for (const auto& id : ids) {
    const auto device = std::ranges::find(devices, id, &VmDevice::id);
    if (device == devices.end() || device->iommu_group.empty()) {
      throw Error(concat(quote(id), " cannot be given to a virtual machine"),
                  "see the node's devices with: davit vgpus");
    }
    add_node(device->iommu_group);
    auto& list = answer.env[kubevirt_variable(resource, device->kind)];
    list += concat(list.empty() ? "" : ",", join(device->addresses, ","));
  }
  return answer;
}

}  // namespace

bool serves_vms(const Config& config, const Json& labels) {
  return config.virtual_machines || string_at(labels, {"nvidia.com/gpu.workload.config"}).starts_with("vm-");
}

std::map<std::string, PluginResource> make_vm_offers(const std::vector<VmDevice>& devices, const Config& config) {
  std::map<std::string, PluginResource> offers;
  for (const auto& device : devices) {
    if (contains(config.excluded, device.id) || contains(config.excluded, device.parent)) continue;
    const auto resource = "nvidia.com/" + device.type;
    auto& offer = offers[resource];
    offer.devices.push_back({device.id, !device.iommu_group.empty(), device.numa_node});
    offer.prefer = [](const Strings&, const Strings& required, int) { return required; };
    offer.allocate = [devices, resource](const Strings& ids) { return answer_for_vm(devices, resource, ids); };
  }
  return offers;
}

}  // namespace davit
