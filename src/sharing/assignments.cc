#include "sharing/assignments.h"

#include "base/state_file.h"
#include "k8s/cap_names.h"
#include "k8s/pod.h"
#include "k8s/quantity.h"
#include "plan/placement.h"

namespace davit {

DAVIT_JSON_STRUCT(GpuRequest, memory_mib, memory_percent, compute_percent)
DAVIT_JSON_STRUCT(Assignment, uuid, memory_mib, compute_percent)

// Format 1 stores a request under `wish`, and the assignments under `seats`.
void to_json(Json& json, const Tenant::Container& value) {
  json = {{"resource", value.resource}, {"slots", value.slots}, {"wish", value.request}, {"token", value.token}};
  if (value.charged_mib) json["charged_mib"] = value.charged_mib;
}
void from_json(const Json& json, Tenant::Container& value) {
  value = {json.at("resource"), json.at("slots"), json.at("wish"), json.at("token"),
           json.value("charged_mib", uint64_t{0})};
}
void to_json(Json& json, const Tenant& value) {
  json = {{"name_space", value.name_space},
          {"name", value.name},
          {"containers", value.containers},
          {"seats", value.assignments}};
}
void from_json(const Json& json, Tenant& value) {
  value = {json.at("name_space"), json.at("name"), {}, json.at("seats")};
  for (const auto& [name, container] : json.at("containers").get_ref<const Json::object_t&>())
    from_json(container, value.containers[name]);
}

struct TenantsRecord {
  std::optional<Tenants> tenants;
};
DAVIT_JSON_STRUCT(TenantsRecord, tenants)

namespace {

constexpr int kTenantsFormat = 1;

uint64_t limit_of(const Json& container, const std::string& name, uint64_t most) {
  const auto text = string_at(container, {"resources", "limits", name});
  const auto amount = k8s::Quantity::parse(text.empty() ? "0" : text).value_or(k8s::Quantity(-1));
  // 8Mi and 1G are quantities, but whoever writes them means bytes.
  const bool means_bytes = text.ends_with("Mi") || has_substring(text, "G");
  if (amount.is_whole() && amount.value() >= 0 && std::cmp_less_equal(amount.value(), most) && !means_bytes)
    return amount.value();
  throw Error(concat(name, " cannot be ", quote(text)),
              most == 100 ? "give a percentage of one GPU" : "give a number of MiB, with no unit");
}

struct Room {
  const SharedGpu* shared;
  int64_t memory_mib;
  int compute_percent;
  int tenants;

  void take(const Assignment& assignment) {
    memory_mib -= static_cast<int64_t>(assignment.memory_mib);
    compute_percent -= assignment.compute_percent;
    --tenants;
  }
  bool fits(const Assignment& assignment) const {
    const bool may_cap =
        shared->max_tenants > 1 || (assignment.memory_mib == shared->memory_mib && assignment.compute_percent == 0);
    return may_cap && tenants > 0 && std::cmp_less_equal(assignment.memory_mib, memory_mib) &&
           assignment.compute_percent <= compute_percent;
  }
};

Assignment assignment_for(const Tenant& tenant, const std::string& slot, const SharedGpu& shared) {
  Assignment assignment{shared.uuid};
  for (const auto& [name, container] : tenant.containers) {
    if (!contains(container.slots, slot)) continue;
    assignment.memory_mib = std::max(assignment.memory_mib, container.request.memory_on(shared.memory_mib));
    assignment.compute_percent = std::max(assignment.compute_percent, container.request.compute_percent);
  }
  return assignment;
}

/// A GPU that takes no caps is outside the quota.
bool is_within_charge(const Tenant& tenant, const std::string& slot, const SharedGpu& shared) {
  return shared.max_tenants == 1 || std::ranges::all_of(tenant.containers, [&](const auto& item) {
           const auto& [resource, slots, request, token, charged_mib] = item.second;
           return !charged_mib || !contains(slots, slot) ||
                  request.memory_on(shared.memory_mib) * slots.size() <= charged_mib;
         });
}

/// The webhook's record: the MiB that the pod stated for each GPU, and the total that it put in their place. A record
/// that the limit has since left behind, in a copy of the pod, does not count.
std::optional<std::pair<uint64_t, uint64_t>> admitted_mib(const Json& container) {
  const auto parsed = k8s::Container::parse(container);
  const auto [stated, charged] =
      cut(parsed.env.contains(kAdmittedVariable) ? parsed.env.at(kAdmittedVariable) : "", ",");
  const auto each = parse_number<uint32_t>(stated);
  const auto total = parse_number<int64_t>(charged);
  if (!each || !total || *total <= 0 || *total != parsed.requests.of(kMemoryResource).value()) return std::nullopt;
  return std::pair(*each, *total);
}

/// A container's slots are each a GPU of their own.
bool is_beside_own(const Tenant& tenant, const std::string& slot, const std::string& uuid) {
  return std::ranges::any_of(tenant.containers, [&](const auto& item) {
    const auto& slots = item.second.slots;
    return contains(slots, slot) && std::ranges::any_of(slots, [&](const std::string& other) {
             return tenant.assignments.contains(other) && tenant.assignments.at(other).uuid == uuid;
           });
  });
}

bool is_whole_tenant(const Tenant& tenant) {
  const auto is_assigned = [&](const std::string& slot) { return tenant.assignments.contains(slot); };
  return !tenant.name_space.empty() && !tenant.name.empty() &&
         std::ranges::all_of(tenant.containers, [&](const auto& item) {
           return !item.second.token.empty() &&
                  (tenant.assignments.empty() || std::ranges::all_of(item.second.slots, is_assigned));
         });
}

[[noreturn]] void refuse_assignment(const Tenant::Container& container, const std::vector<Room>& rooms,
                                    bool can_ever_fit) {
  Strings left;
  for (const auto& room : rooms) {
    if (room.shared->resource != container.resource ||
        (container.request != GpuRequest() && room.shared->max_tenants == 1))
      continue;
    left.push_back(room.tenants > 0 ? concat(room.memory_mib, " MiB and ", room.compute_percent, "%") : "no place");
  }
  const auto& request = container.request;
  const auto memory = request.memory_mib       ? concat(request.memory_mib, " MiB")
                      : request.memory_percent ? concat(request.memory_percent, "% of its memory")
                                               : "all its memory";
  const auto count = container.slots.size();
  throw Error(concat("waiting for ", count > 1 ? concat(count, " GPUs, each") : "a single GPU", " with ", memory,
                     request.compute_percent ? concat(" and ", request.compute_percent, "% of its time") : "",
                     " free; the GPUs here have ", left.empty() ? "nothing" : join(left, ", "), " left"),
              can_ever_fit ? "the pod starts when another ends; or ask for less"
                           : "this node's usable GPUs could not serve it even when empty; delete the pod, and ask for "
                             "less or for another node");
}

/// The fullest first and the degraded last; for several whole GPUs, the best connected.
void order_for(const Tenant::Container& container, std::vector<Room*>& rooms) {
  std::ranges::stable_sort(rooms, {}, [](const Room* room) {
    return std::tuple(room->shared->is_degraded, room->shared->max_tenants > 1, room->memory_mib);
  });
  if (container.request != GpuRequest() || container.slots.size() < 2) return;
  std::vector<Room*> empty;
  std::vector<const Gpu*> gpus;
  std::vector<int> all;
  for (auto* room : rooms) {
    if (room->tenants < room->shared->max_tenants || !room->shared->gpu) continue;
    if (room->shared->is_degraded && empty.size() >= container.slots.size()) break;
    all.push_back(static_cast<int>(empty.size()));
    empty.push_back(room);
    gpus.push_back(room->shared->gpu);
  }
  if (empty.size() < container.slots.size()) return;
  rooms.clear();
  for (const int index : Placement(gpus).choose(all, {}, container.slots.size())) rooms.push_back(empty[index]);
}

}  // namespace

uint64_t GpuRequest::memory_on(uint64_t total_mib) const {
  return memory_mib ? memory_mib : memory_percent ? total_mib * memory_percent / 100 : total_mib;
}

GpuRequest read_gpu_request(const Json& container) {
  const auto admitted = admitted_mib(container);
  return {admitted ? admitted->first : limit_of(container, kMemoryResource, uint64_t{1} << 30),
          static_cast<int>(limit_of(container, "nvidia.com/gpumem-percentage", 100)),
          static_cast<int>(limit_of(container, "nvidia.com/gpucores", 100))};
}

uint64_t read_charged_mib(const Json& container) { return admitted_mib(container).value_or(std::pair(0, 0)).second; }

namespace {

/// Returns the container that has no room, with what each GPU has left; null once all are assigned.
std::pair<const Tenant::Container*, std::vector<Room>> try_assign(Tenant& tenant,
                                                                  const std::vector<SharedGpu>& shared_gpus,
                                                                  const Tenants& others) {
  std::vector<Room> rooms;
  for (const auto& shared : shared_gpus) {
    auto& room = rooms.emplace_back(Room{&shared, static_cast<int64_t>(shared.memory_mib), 100, shared.max_tenants});
    for (const auto& [uid, other] : others) {
      for (const auto& [slot, assignment] : other.assignments) {
        if (assignment.uuid == shared.uuid) room.take(assignment);
      }
    }
  }
  auto assigned = tenant;
  assigned.assignments.clear();
  std::vector<const Tenant::Container*> containers;
  for (const auto& [name, container] : tenant.containers) containers.push_back(&container);
  std::ranges::stable_sort(containers, std::greater(), [](const auto* one) { return one->request.memory_on(1 << 20); });
  const auto before = rooms;
  for (const auto* container : containers) {
    std::vector<Room*> candidates;
    for (auto& room : rooms) {
      if (room.shared->resource == container->resource) candidates.push_back(&room);
    }
    order_for(*container, candidates);
    for (const auto& slot : container->slots) {
      if (assigned.assignments.contains(slot)) continue;
      const auto room = std::ranges::find_if(candidates, [&](const Room* one) {
        return one->fits(assignment_for(assigned, slot, *one->shared)) &&
               is_within_charge(assigned, slot, *one->shared) && !is_beside_own(assigned, slot, one->shared->uuid);
      });
      if (room == candidates.end()) return {container, before};
      (*room)->take(assigned.assignments[slot] = assignment_for(assigned, slot, *(*room)->shared));
    }
  }
  tenant = std::move(assigned);
  return {};
}

}  // namespace

bool fits_when_empty(Tenant tenant, const std::vector<SharedGpu>& shared_gpus) {
  return !try_assign(tenant, shared_gpus, {}).first;
}

void assign_gpus(Tenant& tenant, const std::vector<SharedGpu>& shared_gpus, const Tenants& others) {
  if (const auto [container, rooms] = try_assign(tenant, shared_gpus, others); container)
    refuse_assignment(*container, rooms, fits_when_empty(tenant, shared_gpus));
}

Tenants load_tenants(const Path& record, const Path& backup) {
  for (const auto* path : {&backup, &record}) {
    auto tenants = StateFile<TenantsRecord>(*path, kTenantsFormat).read().value_or(TenantsRecord()).tenants;
    if (tenants && std::ranges::all_of(*tenants, is_whole_tenant, &Tenants::value_type::second)) return *tenants;
  }
  return {};
}

std::string store_tenants(const Tenants& tenants, const Path& record, const Path& backup) {
  const TenantsRecord stored{tenants};
  if (tenants.empty()) remove_all(backup);
  if (!tenants.empty()) StateFile<TenantsRecord>(backup, kTenantsFormat, Durability::kUnsynced).write(stored);
  try {
    if (!tenants.empty() || exists(record)) StateFile<TenantsRecord>(record, kTenantsFormat).write(stored);
    return {};
  } catch (const Error& error) {
    return one_line(error);
  }
}

}  // namespace davit
