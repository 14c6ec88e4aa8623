#include "agent/device_plugin/restrictions.h"

namespace davit {

Restrictions restrictions_for(const Host& host, const Verdicts& verdicts, const Users& resting) {
  const auto reached_by = [&](const std::string& uuid) {
    Strings devices = {uuid};
    if (const auto gpu = std::ranges::find(host.gpus, uuid, &Gpu::uuid); gpu != host.gpus.end()) {
      for (const auto& mig : gpu->mig_devices) devices.push_back(mig.uuid);
    }
    return devices;
  };
  Restrictions restrictions;
  for (const auto& verdict : verdicts) {
    for (const auto& device : reached_by(verdict.device)) {
      if (verdict.action == Action::kDegraded) add_once(restrictions.degraded, device);
      if (verdict.action >= Action::kReset) restrictions.withheld.emplace(device, verdict.cause);
    }
  }
  for (const auto& [uuid, why] : resting) {
    for (const auto& device : reached_by(uuid)) restrictions.withheld.emplace(device, why);
  }
  return restrictions;
}

}  // namespace davit
