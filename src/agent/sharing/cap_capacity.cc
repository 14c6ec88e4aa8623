#include "agent/sharing/cap_capacity.h"

#include "k8s/cap_names.h"

namespace davit {
namespace {

bool takes_caps(const Offered& item) { return item.mode == Offered::Mode::kCapped && item.replicas > 1; }

/// The scheduler subtracts what pods ask for, so a capacity is that plus what is free. It is never less than they ask
/// for, or a kubelet that restarts would reject one of them.
struct Supply {
  int64_t asked = 0;
  int64_t free = 0;
  int64_t total() const { return asked + std::max<int64_t>(free, 0); }

  void add_request(int64_t amount, bool is_waiting) {
    asked += amount;
    if (is_waiting) free -= amount;
  }
};

void add_supplies(const std::vector<SharedGpu>& usable, const Tenants& tenants,
                  std::map<std::string, Supply>& supplies) {
  std::map<std::string, int64_t> taken_mib;
  for (const auto& [uid, tenant] : tenants) {
    for (const auto& [slot, assignment] : tenant.assignments)
      taken_mib[assignment.uuid] += static_cast<int64_t>(assignment.memory_mib);
    std::map<std::pair<std::string, std::string>, int64_t> by_slot;
    for (const auto& [name, container] : tenant.containers) {
      for (const auto& slot : container.charged_mib ? container.slots : Strings()) {
        auto& mib = by_slot[{kCappedMibResource, slot}];
        mib = std::max(mib, static_cast<int64_t>(container.request.memory_mib));
        if (container.request.takes_all_memory()) by_slot[{whole_resource(container.resource), slot}] = 1;
      }
    }
    for (const auto& [key, amount] : by_slot) supplies[key.first].add_request(amount, tenant.assignments.empty());
  }
  for (const auto& gpu : usable) {
    supplies[whole_resource(gpu.resource)].free += !taken_mib.contains(gpu.uuid);
    if (gpu.max_tenants > 1)
      supplies[kCappedMibResource].free += static_cast<int64_t>(gpu.memory_mib) - taken_mib[gpu.uuid];
  }
}

}  // namespace

uint64_t mib_of(const Selected& device) {
  return device.mig ? device.mig->memory_bytes.value_or(0) >> 20 : device.gpu->usable_mib();
}

Labels cap_labels(const std::vector<Offered>& offered) {
  std::map<std::string, std::multiset<uint64_t, std::greater<>>> sizes;
  for (const auto& item : offered) {
    if (item.mode == Offered::Mode::kCapped) sizes[item.resource].insert(takes_caps(item) ? mib_of(item.device) : 0);
  }
  Labels labels;
  for (const auto& [resource, all] : sizes) {
    size_t rank = 0;
    for (const auto mib : all) labels[caps_label(resource, ++rank)] = concat(mib);
  }
  return labels;
}

Labels cap_capacity(const std::vector<Offered>& offered, const std::vector<SharedGpu>& usable, const Tenants& tenants,
                    uint64_t charge_mib) {
  std::map<std::string, Supply> supplies;
  const auto add = [&](const std::string& name, uint64_t amount) {
    supplies[name].free += static_cast<int64_t>(amount);
  };
  for (const auto& item : offered) {
    const bool is_slot = item.mode == Offered::Mode::kCapped;
    if (takes_caps(item)) {
      add(kMemoryResource, std::max(mib_of(item.device), charge_mib));
      for (const auto* name : {"nvidia.com/gpumem-percentage", "nvidia.com/gpucores"}) add(name, 100);
      if (charge_mib) add(kCappedMibResource, 0);
    }
    // No node has caps under these names.
    if (!charge_mib ||
        (!is_slot && (item.resource.starts_with("nvidia.com/mig-") || item.resource.ends_with(".shared"))))
      continue;
    if (!takes_caps(item)) add(kMemoryResource, charge_mib * item.replicas);
    add(whole_resource(item.resource), is_slot ? 0 : item.replicas);
  }
  if (charge_mib) add_supplies(usable, tenants, supplies);
  Labels capacity;
  for (const auto& [name, supply] : supplies) capacity[name] = concat(supply.total());
  return capacity;
}

}  // namespace davit
