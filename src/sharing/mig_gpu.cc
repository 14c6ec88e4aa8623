#include "sharing/mig_gpu.h"

#include "base/file.h"
#include "host/driver_lock.h"
#include "host/nvml_abi.h"
#include "host/processes.h"

namespace davit {
namespace {

void read_geometry(const Json& line, MigGpu& gpu) {
  gpu.enabled = at(line, {"enabled"}) == 1;
  gpu.pending = at(line, {"pending"}) == 1;
  for (const auto& entry : at(line, {"profiles"})) {
    const auto name = entry.value("name", "");
    gpu.profiles.push_back({entry.at("id"), lower(name.starts_with("MIG ") ? name.substr(4) : name), entry.at("slices"),
                            entry.at("max_count"), entry.at("size"), entry.at("starts"), entry.at("jpeg_engines"),
                            entry.at("ofa_engines"), entry.value("multiprocessors", 0), entry.value("copy_engines", 0),
                            entry.value("decoders", 0), entry.value("encoders", 0), entry.value("memory_mib", 0)});
    for (const auto& instance : entry.at("instances")) {
      gpu.layout.push_back({entry.at("id"), instance.at("computes"), instance.at("start"), instance.at("id")});
      std::ranges::sort(gpu.layout.back().computes, std::greater());
    }
  }
  std::ranges::sort(gpu.layout, {}, &MigInstance::start);
}

/// By MIG device. A container that may configure or monitor MIG has every node, and expects them to change.
Users containers_with_nodes(const Host& host) {
  Users users;
  const Path folder = "/dev/nvidia-caps";
  std::set<std::pair<dev_t, ino_t>> seen;
  if (const auto own = status_of(folder)) seen.emplace(own->st_dev, own->st_ino);
  for (const auto& name : list_folder("/proc")) {
    const auto pid = parse_number(name);
    const auto theirs = concat("/proc/", name, "/root", folder);
    const auto status = pid ? status_of(theirs) : std::nullopt;
    if (!status || !seen.emplace(status->st_dev, status->st_ino).second || exists(theirs + "/nvidia-cap1") ||
        exists(theirs + "/nvidia-cap2")) {
      continue;
    }
    for (const auto& device : host.devices) {
      if (device.role != DeviceNode::Role::kMig || !exists(under(theirs, name_of(device.path)))) continue;
      users.emplace(device.owner, "the container of " + process_label(*pid));
    }
  }
  return users;
}

void note_users(const GpuActivity& activity, const Users& users, MigGpu& gpu) {
  const auto note = [&](int instance_id, const std::string& user) {
    const auto instance = std::ranges::find(gpu.layout, instance_id, &MigInstance::id);
    if (instance != gpu.layout.end() && instance->user.empty()) instance->user = user;
    if (gpu.user.empty()) gpu.user = user;
  };
  if (const auto whole = users.find(gpu.gpu->uuid); whole != users.end()) note(-1, whole->second);
  for (const auto& device : gpu.gpu->mig_devices) {
    if (const auto user = users.find(device.uuid); user != users.end()) note(device.gpu_instance, user->second);
  }
  for (const auto& process : activity.processes) note(process.gpu_instance, process_label(process.pid));
}

}  // namespace

std::string summary_of(const MigGpu& gpu) {
  return gpu.enabled ? describe(counts_of(gpu.profiles, gpu.layout)) : "MIG off";
}

std::vector<MigGpu> read_mig(const Host& host, const Settings& settings, const Users& holders) {
  std::vector<MigGpu> gpus;
  Strings uuids;
  Strings names;
  for (const auto& gpu : host.gpus) {
    const auto id = read_value(settings.on_host(concat("sys/bus/pci/devices/", gpu.pci_bus_id, "/device")));
    gpus.push_back({&gpu, parse_number<uint32_t>(cut(id, "0x").second, 16).value_or(0) << 16 | 0x10de,
                    gpu.mig_enabled.has_value() && gpu.problem.empty()});
    if (!gpus.back().capable) continue;
    uuids.push_back(gpu.uuid);
    names.push_back(nvml_name(host, gpu.uuid));
  }
  const auto geometries = call_nvml(find_nvml(host.driver, settings), "mig", names);
  const auto activities = read_activity(host, uuids, settings);
  auto users = holders;
  users.merge(containers_with_nodes(host));
  for (size_t next = 0; auto& gpu : gpus) {
    if (!gpu.capable) continue;
    read_geometry(geometries.at(next), gpu);
    note_users(activities.at(next++), users, gpu);
  }
  return gpus;
}

std::vector<Json> change_mig(const Host& host, const Strings& words, const Settings& settings) {
  const auto nvml = find_nvml(host.driver, settings);
  std::vector<Json> results;
  // A change of mode is refused while anything has the GPU open. The removal of an instance is refused only at times,
  // while a monitor samples that instance, so it is worth a try without a pause.
  if (std::ranges::none_of(words, [](const auto& word) { return word.starts_with("mig-mode"); })) {
    results = call_nvml(nvml, "change", words);
    if (results.empty() || number_at(results.back(), {"status"}) != nvml::kInUse ||
        !words.at(results.size() - 1).starts_with("destroy"))
      return results;
    results.pop_back();
  }
  const DriverPause pause(settings);
  for (auto& result : call_nvml(nvml, "change", {words.begin() + std::ssize(results), words.end()}))
    results.push_back(std::move(result));
  return results;
}

}  // namespace davit
