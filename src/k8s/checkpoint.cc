#include "k8s/checkpoint.h"

#include "base/file.h"
#include "base/json.h"
#include "k8s/base64.h"

namespace davit {
namespace {

// The runtime is static and small, so it does not link protobuf for the loop below.

/// The values of one field of a protobuf message whose fields are all length-delimited.
Strings field_values(std::string_view message, int number) {
  Strings values;
  while (!message.empty() && (message[0] & 0x87) == 2) {
    size_t length = 0;
    size_t used = 1;
    for (bool more = true; more && used < std::min<size_t>(message.size(), 6); ++used) {
      length |= static_cast<size_t>(message[used] & 0x7f) << (7 * (used - 1));
      more = (message[used] & 0x80) != 0;
    }
    if (length > message.size() - used) break;
    if (message[0] >> 3 == number) values.emplace_back(message.substr(used, length));
    message.remove_prefix(used + length);
  }
  return values;
}

}  // namespace

std::vector<Allocation> read_checkpoint(const Path& checkpoint) {
  const auto record = parse_json(read_file(checkpoint, 64 * kMiB).value_or("{}"), checkpoint);
  std::vector<Allocation> all;
  for (const auto& entry : at(record, {"Data", "PodDeviceEntries"})) {
    Allocation held;
    held.resource = string_at(entry, {"ResourceName"});
    if (!held.resource.empty() && !held.resource.starts_with("nvidia.com/")) continue;
    held.pod_uid = string_at(entry, {"PodUID"});
    held.container = string_at(entry, {"ContainerName"});
    for (const auto& variable : field_values(from_base64(string_at(entry, {"AllocResp"})), 1)) {
      held.env[join(field_values(variable, 1), "")] = join(field_values(variable, 2), "");
    }
    Strings ids;  // a device is listed under each of its NUMA nodes
    for (const auto& on_numa_node : at(entry, {"DeviceIDs"})) {
      for (const auto& id : strings_at(on_numa_node, {})) add_once(ids, id);
    }
    for (const auto& id : ids) all.emplace_back(held).id = id;
  }
  return all;
}

ContainerDevices read_container_devices(const Path& checkpoint, std::string_view pod_uid, std::string_view container) {
  ContainerDevices allocation;
  for (const auto& entry : read_checkpoint(checkpoint)) {
    if (entry.pod_uid != pod_uid || entry.container != container) continue;
    add_once(allocation.devices, cut(entry.id, "::").first);
    allocation.env.insert(entry.env.begin(), entry.env.end());
  }
  return allocation;
}

}  // namespace davit
