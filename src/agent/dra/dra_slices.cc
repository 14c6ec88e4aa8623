#include "agent/dra/dra_slices.h"

#include <openssl/sha.h>

#include "base/file.h"
#include "base/version.h"
#include "host/topology.h"

namespace davit {
namespace {

/// Up to 128 are allowed, but only this many once one has a taint or counters.
constexpr size_t kDevicesPerSlice = 64;
constexpr size_t kDeviceCountersPerSlice = 1024;

using Amounts = std::map<std::string, uint64_t>;

Json text_attribute(std::string_view text) { return {{"string", std::string(text.substr(0, 64))}}; }

/// Semantic versions have three parts, and no leading zeros.
Json version_attribute(const std::optional<std::string>& text) {
  const auto version = Version::parse(text.value_or("0")).value_or(Version());
  return {{"version", concat(version.part(0), ".", version.part(1), ".", version.part(2))}};
}

std::string amount_text(uint64_t amount) {
  return amount && amount % kMiB == 0 ? concat(amount / kMiB, "Mi") : concat(amount);
}

Json values_of(const Amounts& amounts) {
  auto values = Json::object();
  for (const auto& [name, amount] : amounts) values[name]["value"] = amount_text(amount);
  return values;
}

std::string_view architecture_of(const Gpu& gpu) {
  constexpr std::pair<unsigned, const char*> kFrom[] = {
      {130, "Unknown"}, {100, "Blackwell"}, {90, "Hopper"}, {89, "Ada Lovelace"}, {80, "Ampere"},
      {75, "Turing"},   {70, "Volta"},      {60, "Pascal"}, {50, "Maxwell"},      {30, "Kepler"}};
  const auto capability = Version::parse(gpu.compute_capability.value_or("0")).value_or(Version());
  for (const auto& [first, name] : kFrom) {
    if (capability.part(0) * 10 + capability.part(1) >= first) return name;
  }
  return "Unknown";
}

/// The incumbent's DRA driver spells them otherwise than its container toolkit.
std::string_view dra_brand_of(const Gpu& gpu) {
  constexpr std::string_view kNames[] = {
      "Unknown",   "Quadro",      "Tesla",     "NVS",        "Grid",      "GeForce",
      "Titan",     "NvidiaVApps", "NvidiaVPC", "NvidiaVCS",  "NvidiaVWS", "NvidiaCloudGaming",
      "QuadroRTX", "NvidiaRTX",   "Nvidia",    "GeForceRTX", "TitanRTX"};
  const auto number = static_cast<size_t>(gpu.brand.value_or(0));
  return kNames[number < std::size(kNames) ? number : 0];
}

void add_pci_place(const std::string& bus_id, const PciPlace& place, Json& attributes) {
  if (!bus_id.empty()) attributes["resource.kubernetes.io/pciBusID"] = text_attribute(bus_id);
  if (!place.ancestry.empty()) attributes["resource.kubernetes.io/pcieRoot"] = text_attribute(place.ancestry[0]);
  attributes["numa"]["int"] = place.numa_node.value_or(-1);
}

Json entry_for(const DraDevice& device, const Gpu& gpu, const Driver& driver, const Amounts& capacity) {
  Json attributes = {{"type", text_attribute(device.type)},
                     {"productName", text_attribute(gpu.name)},
                     {"brand", text_attribute(dra_brand_of(gpu))},
                     {"architecture", text_attribute(architecture_of(gpu))},
                     {"cudaComputeCapability", version_attribute(gpu.compute_capability)},
                     {"driverVersion", version_attribute(driver.version)},
                     {"cudaDriverVersion", version_attribute(driver.cuda_version)}};
  if (!device.uuid.empty()) attributes["uuid"] = text_attribute(device.uuid);
  if (!gpu.clique.empty()) attributes["clique"] = text_attribute(gpu.clique);
  add_pci_place(gpu.pci_bus_id, gpu.place, attributes);
  return {{"name", device.name}, {"attributes", std::move(attributes)}, {"capacity", values_of(capacity)}};
}

Amounts capacity_of(const MigProfile& profile) {
  return {{"memory", profile.memory_mib * kMiB}, {"multiprocessors", profile.multiprocessors},
          {"copyEngines", profile.copy_engines}, {"decoders", profile.decoders},
          {"encoders", profile.encoders},        {"jpegEngines", profile.jpeg_engines},
          {"ofaEngines", profile.ofa_engines}};
}

/// In lower case with dashes, and one for each memory slice. What is not used is left out, as a slice may hold only so
/// many.
Json counters_of(const Amounts& capacity, int start, int size) {
  Amounts counters;
  for (const auto& [name, amount] : capacity) {
    const auto upper = name.find('E');
    if (amount)
      counters[upper == std::string::npos ? name : concat(name.substr(0, upper), "-", lower(name.substr(upper)))] =
          amount;
  }
  for (int slice = start; slice < start + size; ++slice) counters[concat("memory-slice-", slice)] = 1;
  return values_of(counters);
}

Listing list_whole(const ClaimableGpu& claimable, const Driver& driver, Amounts capacity = {}) {
  const auto& gpu = claimable.gpu;
  const DraDevice device{concat("gpu-", claimable.number), kGpuType, gpu.uuid, gpu.uuid, gpu.memory_bytes.value_or(0)};
  capacity["memory"] = device.memory_bytes;
  return {device, entry_for(device, gpu, driver, capacity)};
}

/// `made` is null for an instance on demand.
Listing list_mig(const ClaimableGpu& claimable, const Driver& driver, const MigProfile& profile, int start,
                 const MigDevice* made) {
  auto capacity = capacity_of(profile);
  const auto& profile_name = made ? made->profile : profile.name;
  DraDevice device{
      concat("gpu-", claimable.number, "-mig-", join(split(join(split(lower(profile_name), "."), ""), "+,-"), "-"), "-",
             profile.id, "-", start),
      kMigType,
      claimable.gpu.uuid,
      made ? made->uuid : "",
      capacity["memory"],
      !made,
      profile.id,
      start,
      profile.size};
  if (made && profile_name != profile.name) {
    device.name += concat("-", made->compute_instance);
    if (const auto own = made->attributes.find("multiprocessors"); own != made->attributes.end())
      capacity[own->first] = own->second;
  }
  for (int slice = start; made && slice < start + profile.size; ++slice) capacity[concat("memorySlice", slice)] = 1;
  auto entry = entry_for(device, claimable.gpu, driver, capacity);
  entry["attributes"]["parentUUID"] = text_attribute(claimable.gpu.uuid);
  entry["attributes"]["profile"] = text_attribute(profile_name);
  return {device, std::move(entry)};
}

Listings list_placements(const ClaimableGpu& claimable, const Driver& driver) {
  auto profiles = claimable.geometry.profiles;
  std::ranges::stable_sort(profiles, {},
                           [](const MigProfile& one) { return std::tuple(one.size, one.slices, one.name.size()); });
  const auto set_name = concat("gpu-", claimable.number, "-counter-set");
  Listings listings;
  const auto add = [&](Listing listing, const Json& counters) {
    listing.entry["consumesCounters"].push_back({{"counterSet", set_name}, {"counters", counters}});
    listings.push_back(std::move(listing));
  };
  Amounts most;
  int slices = 0;
  for (const auto& profile : profiles) {
    for (const auto& [name, amount] : capacity_of(profile)) most[name] = std::max(most[name], amount);
    for (const int start : profile.starts) slices = std::max(slices, start + profile.size);
  }
  if (claimable.is_whole_too) add(list_whole(claimable, driver, most), counters_of(most, 0, slices));
  for (auto& profile : profiles) {
    std::ranges::sort(profile.starts, std::greater());
    for (const int start : profile.starts)
      add(list_mig(claimable, driver, profile, start, nullptr), counters_of(capacity_of(profile), start, profile.size));
  }
  if (!listings.empty()) listings[0].counter_set = {{"name", set_name}, {"counters", counters_of(most, 0, slices)}};
  return listings;
}

/// Version 5 in the DNS name space, as the incumbent makes one for a GPU that no driver of NVIDIA's can be asked about.
std::string uuid_of_address(const std::string& address) {
  const auto input = std::string("\x6b\xa7\xb8\x10\x9d\xad\x11\xd1\x80\xb4\x00\xc0\x4f\xd4\x30\xc8", 16) + address;
  unsigned char digest[SHA_DIGEST_LENGTH];
  SHA1(reinterpret_cast<const unsigned char*>(input.data()), input.size(), digest);
  digest[6] = (digest[6] & 0x0f) | 0x50;
  digest[8] = (digest[8] & 0x3f) | 0x80;
  std::string text;
  for (int i = 0; i < 16; ++i) text += concat(i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", hex(digest[i], 2));
  return text;
}

uint64_t addressable_bytes(const Path& device) {
  constexpr uint64_t kIsMemory = 0x200;
  const auto words = split(read_value(device + "/resource"), " \n");
  const auto number = [&](size_t i) { return parse_number<uint64_t>(cut(words[i], "0x").second, 16).value_or(0); };
  uint64_t bytes = 0;
  // Start, end and flags, for each of six address ranges.
  for (size_t i = 0; i + 2 < std::min<size_t>(words.size(), 18); i += 3) {
    if (number(i + 2) & kIsMemory) bytes += number(i + 1) - number(i) + 1;
  }
  return bytes;
}

}  // namespace

Listings list_gpu(const ClaimableGpu& claimable, const Driver& driver) {
  using Form = ClaimableGpu::Form;
  if (claimable.form == Form::kOnDemand) return list_placements(claimable, driver);
  Listings listings;
  if (claimable.form == Form::kStatic) {
    const auto& [profiles, layout] = claimable.geometry;
    for (const auto& device : claimable.gpu.mig_devices) {
      const auto instance = std::ranges::find(layout, device.gpu_instance, &MigInstance::id);
      if (instance == layout.end()) continue;
      listings.push_back(
          list_mig(claimable, driver, profile_of(profiles, instance->profile), instance->start, &device));
    }
    return listings;
  }
  auto& entry = listings.emplace_back(list_whole(claimable, driver)).entry;
  if (claimable.form == Form::kByMemory) {
    entry["allowMultipleAllocations"] = true;
    // A claim that names no amount takes it all, and so has the GPU to itself.
    const auto all = amount_text(listings[0].device.memory_bytes);
    entry["capacity"]["memory"]["requestPolicy"] = {{"default", all}, {"validRange", {{"min", "1Mi"}}}};
  }
  return listings;
}

Listing list_vfio(const VmDevice& vm_device, const Settings& settings) {
  const auto folder = settings.on_host("sys/bus/pci/devices");
  const auto path = under(folder, vm_device.id);
  const auto index = std::ranges::count_if(list_folder(folder), [&](const std::string& address) {
    const auto other = under(folder, address);
    return address < vm_device.id && read_value(other + "/vendor") == "0x10de" &&
           read_value(other + "/class").starts_with("0x03");
  });
  const DraDevice device{concat("gpu-vfio-", index), kVfioType, vm_device.id, uuid_of_address(vm_device.id)};
  Json attributes = {{"type", text_attribute(device.type)},
                     {"uuid", text_attribute(device.uuid)},
                     {"deviceID", text_attribute(read_value(path + "/device"))},
                     {"vendorID", text_attribute(read_value(path + "/vendor"))},
                     {"productName", text_attribute(vm_device.type)},
                     {"iommuFDEnabled", {{"bool", exists(settings.on_host("dev/iommu"))}}}};
  add_pci_place(vm_device.id, read_pci_place(path), attributes);
  return {device,
          {{"name", device.name},
           {"attributes", std::move(attributes)},
           {"capacity", values_of({{"addressableMemory", addressable_bytes(path)}})}}};
}

Listing list_imex_channel(int channel) {
  DraDevice device{concat(kImexType, "-", channel), kImexType, {}, {}};
  device.channel = channel;
  return {
      device,
      {{"name", device.name}, {"attributes", {{"type", text_attribute(kImexType)}, {"channel", {{"int", channel}}}}}}};
}

std::vector<Json> pack_slices(Listings&& listings, const DraFeatures& features) {
  std::vector<Json> plain;
  std::vector<Json> divided;
  const auto add = [](std::vector<Json>& slices, Json& entry) {
    if (slices.empty() || at(slices.back(), {"devices"}).size() == kDevicesPerSlice) slices.emplace_back();
    slices.back()["devices"].push_back(std::move(entry));
  };
  size_t counters = 0;
  for (auto& [device, entry, counter_set] : listings) {
    if (!counter_set.is_null()) {
      divided.emplace_back()["sharedCounters"].push_back(std::move(counter_set));
      if (features.counters_apart) divided.emplace_back();
      counters = 0;
    }
    if (!entry.contains("consumesCounters")) {
      add(plain, entry);
    } else if (features.counters_apart) {
      add(divided, entry);
    } else {
      // They must be in the slice of their counters. No GPU so far has too many for one.
      counters += entry["consumesCounters"][0]["counters"].size();
      if (counters <= kDeviceCountersPerSlice && at(divided.back(), {"devices"}).size() < 2 * kDevicesPerSlice)
        divided.back()["devices"].push_back(std::move(entry));
    }
  }
  plain.insert(plain.end(), std::make_move_iterator(divided.begin()), std::make_move_iterator(divided.end()));
  return plain;
}

}  // namespace davit
