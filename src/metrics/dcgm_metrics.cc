#include <cmath>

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

Amount dcgm_value(const DcgmField& field, const DcgmEntity& entity, const HealthReport& health) {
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
  const auto value = dcgm_value(field, entity, *snapshot.health);
  return !value ? "" : field.is_whole ? concat(std::llround(*value)) : std::to_string(*value);
}

/// These figures are the whole device's, so they name a pod only if it is the one holder.
std::string pod_labels(const DeviceUsage& device) {
  if (std::ranges::count_if(device.tenants, &TenantUse::is_allocated) != 1) return {};
  const auto& owner = std::ranges::find_if(device.tenants, &TenantUse::is_allocated)->owner;
  if (owner.pod.empty()) return {};
  return metric_label("container", owner.container) + metric_label("namespace", owner.name_space) +
         metric_label("pod", owner.pod);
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

void write_dcgm_metrics(Exposition& out, const Snapshot& snapshot, const Counters& counters, const std::string& host) {
  std::vector<DcgmEntity> entities;
  for (const auto& gpu : snapshot.gpus) {
    for (const auto& device : gpu.devices) {
      auto& entity = entities.emplace_back(make_entity(gpu, device, host));
      for (const auto& [field, type, help] : counters.chosen) {
        if (type == "label") entity.labels += metric_label(field->name, dcgm_text(*field, entity, snapshot));
      }
      entity.labels += pod_labels(device);
    }
  }
  for (const auto& [field, type, help] : counters.chosen) {
    if (type == "label") continue;
    out.family(field->name, type, help);
    for (const auto& entity : entities) {
      const auto value = dcgm_value(*field, entity, *snapshot.health);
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
