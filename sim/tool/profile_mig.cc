#include "tool/profile_mig.h"

#include <span>

#include "base/error.h"
#include "mig.h"
#include "tool/profile.h"
#include "tool/profile_board.h"
#include "tool/profile_values.h"

namespace davit::sim {
namespace {

bool place(std::span<GpuInstance> instances, unsigned taken) {
  if (instances.empty()) return true;
  auto& first = instances.front();
  for (first.start = 0; first.start < 8; ++first.start) {
    const auto mask = slices_of(first.kind, first.start);
    if (mask && !(mask & taken) && place(instances.subspan(1), taken | mask)) return true;
  }
  return false;
}

/// Drivers round the gigabytes in a name in more than one way, so the next figure up or down will do.
bool is_name_of(const std::string& profile, const Gpu& gpu, unsigned kind) {
  const auto& row = kMigKinds[kind];
  const auto eighths = ((gpu.memory_bytes + (1 << 30) - 1) >> 30) * row.size * 8 / memory_slices(gpu);
  const auto name = [&](uint64_t gigabytes) {
    return concat(row.slices, "g.", gigabytes, "gb", row.has_media ? "+me" : "");
  };
  return profile == name(eighths / 8) || profile == name((eighths + 7) / 8);
}

/// One MIG device of a profile.
struct MigEntry {
  explicit MigEntry(const Json& given) : json(given.is_object() ? given : Json{{"profile", given}}) {
    check_keys(json,
               {"profile", "uuid", "gpu-instance", "compute-instance", "memory-mib", "used-mib", "used-by", "engines"},
               "a MIG device of the profile");
    instance_profile = string_at(json, {"profile"});
    if (const auto [count, rest] = cut(instance_profile, "c."); !rest.empty()) {
      slices = parse_number<unsigned>(count).value_or(0);
      if (slices > 0) instance_profile = rest;
    }
  }

  Json json;
  std::string instance_profile;
  unsigned slices = 0;  ///< 0 for all of its GPU instance's
  size_t instance = 0;  ///< its place among the GPU's
};

Engines engines_of(const Json& given) {
  check_keys(given, {"multiprocessors", "copy", "decoder", "encoder", "jpeg", "ofa"}, "the engines of the profile");
  const auto count = [&](const char* key) { return static_cast<uint32_t>(number_or(given, key, 0)); };
  return {count("multiprocessors"), count("copy"), count("decoder"), count("encoder"), count("jpeg"), count("ofa")};
}

void add_entry(const MigEntry& entry, Gpu& gpu) {
  // The driver has nodes for that many, and no more.
  constexpr unsigned kInstanceIds = 15, kComputeIds = 8;
  auto& instance = gpu.instances[entry.instance];
  const auto whole = kMigKinds[instance.kind].slices;
  const auto slices = entry.slices ? entry.slices : whole;
  unsigned taken = slices, siblings = 0;
  for (const auto& other : std::span(gpu.migs, gpu.mig_count)) {
    if (other.gpu_instance != instance.id) continue;
    taken += other.slices;
    ++siblings;
  }
  const auto id = number_or(entry.json, "compute-instance", siblings);
  if (slices > whole || taken > whole || instance.id >= kInstanceIds || id >= kComputeIds) {
    throw BadInput(concat("the MIG device ", quote(string_at(entry.json, {"profile"})), " does not fit GPU instance ",
                          instance.id),
                   "give each GPU instance an id of its own below 15, and no more compute slices than it has");
  }
  auto& mig = add_mig_device(gpu, instance, slices, id);
  if (entry.json.contains("uuid")) set_text(mig.uuid, string_at(entry.json, {"uuid"}));
  if (entry.json.contains("engines")) mig.engines = engines_of(entry.json["engines"]);
  if (entry.json.contains("used-mib")) instance.occupant = occupant_of(entry.json);
  mig.memory_bytes = bytes_or(entry.json, "memory-mib", mig.memory_bytes);
}

}  // namespace

void apply_mig(const Json& entry, Gpu& gpu) {
  gpu.mig_capable = entry.contains("mig");
  gpu.mig_slices = number_or(entry, "mig-slices", 7);
  if (gpu.mig_slices != 7 && gpu.mig_slices != 4)
    throw BadInput("the profile's mig-slices is neither 7 nor 4", "write 7 for an A100's layouts, or 4 for an A30's");
  std::vector<MigEntry> entries;
  Strings profiles;
  for (const auto& device : at(entry, {"mig"})) {
    MigEntry added(device);
    const auto& id = at(added.json, {"gpu-instance"});
    const auto sibling = std::ranges::find_if(
        entries, [&](const MigEntry& other) { return !id.is_null() && at(other.json, {"gpu-instance"}) == id; });
    added.instance = sibling == entries.end() ? profiles.size() : sibling->instance;
    if (sibling == entries.end()) profiles.push_back(added.instance_profile);
    entries.push_back(std::move(added));
  }
  if (!profiles.empty() || is_true_or(entry, "mig-enabled", false)) set_mig_devices(gpu, profiles);
  gpu.mig_pending = is_true_or(entry, "mig-pending", gpu.mig_enabled);
  if (!gpu.mig_enabled) return;
  gpu.mig_count = 0;
  for (const auto& one : entries) {
    auto& instance = gpu.instances[one.instance];
    instance.id = number_or(one.json, "gpu-instance", instance.id);
    add_entry(one, gpu);
  }
}

void set_mig_devices(Gpu& gpu, const Strings& profiles) {
  if (!gpu.mig_capable) throw Error(concat(gpu.name, " does not support MIG"), "choose an A100 or H100");
  Gpu changed = gpu;
  changed.mig_enabled = changed.mig_pending = profiles != Strings{"off"};
  changed.mig_count = 0;
  std::ranges::fill(changed.instances, GpuInstance{});
  unsigned slices = 0;
  for (const auto& profile : changed.mig_enabled ? profiles : Strings()) {
    const auto kind = find_mig_kind(gpu, [&](unsigned one) { return is_name_of(profile, gpu, one); });
    if (kind == kNoMigKind || slices + kMigKinds[kind].slices > gpu.mig_slices) {
      throw BadInput(concat("the MIG profile ", quote(profile), " is not one of ", gpu.name, "'s, or does not fit"),
                     concat("write them as 3g.40gb, with at most ", gpu.mig_slices, " g in all"));
    }
    changed.instances[changed.mig_count] = {1, 1 + slices, kind, 0, 0};
    slices += kMigKinds[kind].slices;
    ++changed.mig_count;
  }
  const std::span instances(changed.instances, std::exchange(changed.mig_count, 0));
  if (!place(instances, 0)) throw BadInput("those MIG profiles have no placement together", "choose fewer");
  for (const auto& instance : instances) add_mig_device(changed, instance, kMigKinds[instance.kind].slices, 0);
  gpu = changed;
}

}  // namespace davit::sim
