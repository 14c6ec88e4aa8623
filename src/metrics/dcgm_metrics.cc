#include <cmath>
#include <set>

#include "host/gpus.h"
#include "metrics/metrics.h"

namespace davit {
namespace {

struct DcgmEntity {
  const GpuUse& gpu;
  const DeviceUsage& device;
  std::string labels;
};

/// As NVML spells it: 00000000:3B:00.0.
std::string long_bus_id(const std::string& id) {
  auto text = id.size() == 12 ? "0000" + id : id;
  for (char& c : text) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return text;
}

Amount dcgm_value(const DcgmField& field, const DcgmEntity& entity, const Snapshot& snapshot) {
  const auto& health = *snapshot.health;
  if (field.source == DcgmField::Source::kCount) return snapshot.gpus.size();
  const auto& gpu = *entity.gpu.gpu;
  if (field.source == DcgmField::Source::kXid) {
    const auto last = health.last_xid.find(gpu.uuid);
    return last == health.last_xid.end() ? 0 : last->second;
  }
  if (field.source == DcgmField::Source::kLicence) return gpu.licensed ? Amount(*gpu.licensed) : Amount();
  const auto& readings = field.source == DcgmField::Source::kCard ? entity.gpu.readings : entity.device.readings;
  const auto reading = reading_of(readings, field.reading);
  if (!reading) return {};
  return field.is_whole ? std::floor(*reading / field.unit) : *reading / field.unit;
}

std::string dcgm_text(const DcgmField& field, const DcgmEntity& entity, const Snapshot& snapshot) {
  const auto& gpu = *entity.gpu.gpu;
  const std::string_view fact = field.reading;
  if (fact == "driver") return snapshot.host->driver.version;
  if (fact == "name") return gpu.name;
  if (fact == "brand") return gpu.brand ? std::string(brand_name(gpu.brand)) : "";
  if (fact == "minor") return gpu.minor ? concat(*gpu.minor) : "";
  if (const auto known = entity.gpu.facts.find(field.reading); known != entity.gpu.facts.end()) return known->second;
  const auto value = dcgm_value(field, entity, snapshot);
  return !value ? "" : field.is_whole ? concat(std::llround(*value)) : std::to_string(*value);
}

/// A pod's label as a series's. One that could be taken for davit's own, or that Prometheus forbids, gets a prefix.
std::string pod_label_name(std::string key) {
  constexpr std::string_view kOwn[] = {"gpu",
                                       "UUID",
                                       "pci_bus_id",
                                       "device",
                                       "modelName",
                                       "GPU_I_PROFILE",
                                       "GPU_I_ID",
                                       "Hostname",
                                       "hostname",
                                       "container",
                                       "namespace",
                                       "pod",
                                       "pod_uid",
                                       "hpc_job",
                                       "err_code",
                                       "err_msg",
                                       "xid",
                                       "clock_event",
                                       "window_size_in_ms",
                                       "health_watch",
                                       "health_error_code",
                                       "peer_gpu",
                                       "link_status"};
  std::ranges::replace_if(
      key, [](unsigned char c) { return !std::isalnum(c); }, '_');
  const bool is_free = !key.empty() && std::isalpha(static_cast<unsigned char>(key[0])) && !contains(kOwn, key) &&
                       !key.starts_with("DCGM_");
  return is_free ? key : "pod_label_" + key;
}

/// These figures are the whole device's, so they name a pod only if it is the one holder.
std::string pod_labels(const DeviceUsage& device, const DcgmOptions& options) {
  if (std::ranges::count_if(device.tenants, &TenantUse::is_allocated) != 1) return {};
  const auto& owner = std::ranges::find_if(device.tenants, &TenantUse::is_allocated)->owner;
  if (owner.pod.empty()) return {};
  auto labels = metric_label("container", owner.container) + metric_label("namespace", owner.name_space) +
                metric_label("pod", owner.pod);
  const auto own = options.pod_labels.find(concat(owner.name_space, "/", owner.pod));
  if (own == options.pod_labels.end()) return labels;
  std::set<std::string> names;
  for (const auto& [key, value] : own->second) {
    const auto name = key == kPodUidKey ? "pod_uid" : pod_label_name(key);
    if (names.insert(name).second) labels += metric_label(name, value);
  }
  return labels;
}

DcgmEntity make_entity(const GpuUse& use, const DeviceUsage& device, const std::string& host) {
  const auto& gpu = *use.gpu;
  auto labels = concat(metric_label("gpu", concat(gpu.index)), metric_label("UUID", gpu.uuid),
                       metric_label("pci_bus_id", long_bus_id(gpu.pci_bus_id)),
                       metric_label("device", concat("nvidia", gpu.index)), metric_label("modelName", gpu.name));
  if (device.mig) {
    labels += metric_label("GPU_I_PROFILE", instance_profile(*device.mig));
    labels += metric_label("GPU_I_ID", concat(device.mig->gpu_instance));
  }
  return {use, device, labels + host};
}

}  // namespace

void write_dcgm_metrics(Exposition& out, const Snapshot& snapshot, const Counters& counters,
                        const DcgmOptions& options) {
  std::vector<DcgmEntity> entities;
  for (const auto& gpu : snapshot.gpus) {
    for (const auto& device : gpu.devices) {
      auto entity = make_entity(gpu, device, options.host);
      for (const auto& [field, name, type, help] : counters.chosen) {
        if (type == "label") entity.labels += metric_label(name, dcgm_text(*field, entity, snapshot));
      }
      entity.labels += pod_labels(device, options);
      for (const auto& job : device.jobs)
        entities.push_back({gpu, device, entity.labels + metric_label("hpc_job", job)});
      if (device.jobs.empty()) entities.push_back(std::move(entity));
    }
  }
  for (const auto& [field, name, type, help] : counters.chosen) {
    if (type == "label") continue;
    out.family(name, type, help);
    for (const auto& entity : entities) {
      if (field->name.starts_with("DCGM_EXP_")) {
        for (const auto& [labels, value] : derived_series(field->source, entity.gpu, entity.device, snapshot, options))
          out.add(entity.labels + labels, value);
        continue;
      }
      const auto value = dcgm_value(*field, entity, snapshot);
      if (field->source != DcgmField::Source::kXid) {
        out.add(entity.labels, value);
        continue;
      }
      const int xid = static_cast<int>(value.value_or(0));
      out.add(concat(entity.labels, metric_label("err_code", concat(xid)),
                     metric_label("err_msg", xid == 0 ? "No Error" : xid_meaning(xid))),
              value);
    }
  }
}

}  // namespace davit
