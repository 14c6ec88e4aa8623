// A capture names no MIG profile, so each is worked out from the instance's memory and engines.

#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/version.h"
#include "mig.h"
#include "tool/capture_gpu.h"

namespace davit::sim {
namespace {

Json captured_engines(const Element& shared) {
  auto engines = Json::object();
  for (const auto& [key, name] : {std::pair("multiprocessors", "multiprocessor_count"),
                                  {"copy", "copy_engine_count"},
                                  {"decoder", "decoder_count"},
                                  {"encoder", "encoder_count"},
                                  {"jpeg", "jpg_count"},
                                  {"ofa", "ofa_count"}})
    engines[key] = shared[name].number().value_or(0);
  return engines;
}

/// Of the kinds with that share of the memory, the one whose slices are nearest to those that its copy engines suggest.
unsigned captured_kind(const Gpu& gpu, int64_t memory_mib, const Json& engines) {
  const auto share = static_cast<double>(memory_mib * kMiB) / static_cast<double>(gpu.memory_bytes);
  const auto size = std::lround(share * memory_slices(gpu));
  const auto copy_engines = engines["copy"].get<int64_t>();
  const auto slices = gpu.compute_major == 10 ? (copy_engines + 1) / 2 : copy_engines;
  const auto distance = [&](const MigKind& kind) {
    return 2 * std::abs(kind.slices - slices) + (kind.has_media != (engines["ofa"] > 0));
  };
  auto best = kNoMigKind;
  for (unsigned kind = 0; kind < kNoMigKind; ++kind) {
    if (kMigKinds[kind].gpu_slices != gpu.mig_slices || kMigKinds[kind].size != size) continue;
    if (best == kNoMigKind || distance(kMigKinds[kind]) < distance(kMigKinds[best])) best = kind;
  }
  return best;
}

/// Such as 3g.40gb, or 1c.3g.40gb for one of several compute instances.
std::string captured_profile(const Gpu& gpu, const Element& device, const Json& engines, bool has_siblings) {
  const auto memory = device["fb_memory_usage/total"].number("MiB").value_or(0);
  const auto kind = gpu.memory_bytes ? captured_kind(gpu, memory, engines) : kNoMigKind;
  if (kind == kNoMigKind) {
    throw BadInput(concat(device.origin(), " has a MIG device of ", memory, " MiB, which fits no profile of its ",
                          gpu.memory_bytes / kMiB, " MiB"),
                   "take the capture as root on the host");
  }
  char name[16];
  name_mig_kind(gpu, kind, name);
  const auto per_slice = gpu.compute_major >= 10 ? 18 : gpu.compute_major == 9 ? 16 : 14;
  const auto slices = std::max(1L, std::lround(engines["multiprocessors"].get<double>() / per_slice));
  return has_siblings ? concat(slices, "c.", name) : name;
}

}  // namespace

int64_t add_captured_mig(const Element& gpu, const Model& model, Json& entry) {
  const auto mode = gpu["mig_mode"];
  if (mode["current_mig"].text().empty()) return 0;
  entry["mig"] = Json::array();
  entry["mig-slices"] = model.mig_slices();
  entry["mig-enabled"] = mode["current_mig"].is("enabled");
  entry["mig-pending"] =
      mode["pending_mig"].text().empty() ? mode["current_mig"].is("enabled") : mode["pending_mig"].is("enabled");

  Gpu whole{};
  whole.mig_slices = model.mig_slices();
  whole.memory_bytes = number_at(entry, {"memory-mib"}).value_or(0) * kMiB;
  whole.compute_major = Version::parse(model.compute_capability()).value_or(Version()).part(0);
  const auto devices = gpu["mig_devices"].children("mig_device");
  // A lost GPU's instances cannot be told.
  if (!devices.empty() && gpu["fb_memory_usage"].shows("gpu is lost")) return 0;
  std::map<int64_t, int64_t> used;
  for (const auto& device : devices) {
    const auto id_of = [](const Element& one) { return one["gpu_instance_id"].number().value_or(0); };
    const auto id = id_of(device);
    const auto engines = captured_engines(device["device_attributes/shared"]);
    Json added = {{"profile", captured_profile(whole, device, engines, std::ranges::count(devices, id, id_of) > 1)},
                  {"gpu-instance", id},
                  {"compute-instance", device["compute_instance_id"].number().value_or(0)},
                  {"memory-mib", device["fb_memory_usage/total"].number("MiB").value_or(0)},
                  {"engines", engines}};
    used[id] = device["fb_memory_usage/used"].number("MiB").value_or(0);
    add_captured_use(gpu, id, used[id], added);
    entry["mig"].push_back(std::move(added));
  }
  int64_t total = 0;
  for (const auto& [id, mib] : used) total += mib;
  return total;
}

}  // namespace davit::sim
