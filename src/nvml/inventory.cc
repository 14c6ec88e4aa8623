#include "nvml/signals.h"

namespace davit::nvml {
namespace {

/// What GPUs and MIG devices have in common.
void print_identity(Device device, const char* name_key) {
  char text[kTextSize + 1] = {};
  if (nvmlDeviceGetUUID(device, text, kTextSize) == kSuccess) print_field("uuid", text);
  if (nvmlDeviceGetName(device, text, kTextSize) == kSuccess) print_field(name_key, text);
  if (Memory memory{}; nvmlDeviceGetMemoryInfo(device, &memory) == kSuccess)
    std::printf(",\"memory_bytes\":%llu", memory.total);
}

void print_nvlinks(Device device) {
  const char* separator = "";
  std::printf(",\"nvlinks\":[");
  for (unsigned link = 0, active = 0, type = 0; link < kMaxNvLinks; ++link) {
    if (nvmlDeviceGetNvLinkState(device, link, &active) != kSuccess || !active) continue;
    PciInfo far_end{};
    const bool to_switch =
        nvmlDeviceGetNvLinkRemoteDeviceType(device, link, &type) == kSuccess && type == kNvLinkToSwitch;
    const auto own_distress = distress;  // the next answer is about the GPU at the far end
    const bool is_known = to_switch || nvmlDeviceGetNvLinkRemotePciInfo_v2(device, link, &far_end) == kSuccess;
    distress = own_distress;
    if (!is_known) continue;
    std::printf("%s", separator);
    print_text(to_switch ? "nvswitch" : far_end.bus_id);
    separator = ",";
  }
  std::putchar(']');
}

void print_attributes(Device mig) {
  Attributes has{};
  if (nvmlDeviceGetAttributes_v2(mig, &has) != kSuccess) return;
  std::printf(R"(,"attributes":{"multiprocessors":%u,"slices.gi":%u,"slices.ci":%u,"engines.copy":%u,)"
              R"("engines.decoder":%u,"engines.encoder":%u,"engines.jpeg":%u,"engines.ofa":%u})",
              has.multiprocessors, has.gpu_slices, has.compute_slices, has.copy_engines, has.decoders, has.encoders,
              has.jpeg_engines, has.ofa_engines);
}

void print_clique(Device device) {
  FabricHealth health;
  if (!read_fabric(device, health)) return;
  const auto& fabric = health.info;
  // A fabric within one node has a cluster of all zeros.
  bool across_nodes = false;
  for (const auto byte : fabric.cluster) across_nodes |= byte != 0;
  if (fabric.state != kFabricJoined || fabric.status != kSuccess || !across_nodes) return;
  std::printf(R"(,"clique":")");
  for (int i = 0; i < 16; ++i) std::printf(i >= 4 && i <= 10 && i % 2 == 0 ? "-%02x" : "%02x", fabric.cluster[i]);
  std::printf(".%u\"", fabric.clique);
}

/// Only this name is sure to have an ending such as +me. It takes root to ask.
void print_instance_profile(Device device, unsigned id) {
  Instance instance = nullptr;
  InstanceInfo info{};
  if (nvmlDeviceGetGpuInstanceById(device, id, &instance) != kSuccess ||
      nvmlGpuInstanceGetInfo(instance, &info) != kSuccess) {
    return;
  }
  for (unsigned kind = 0; kind < kInstanceProfileKinds; ++kind) {
    InstanceProfile profile;
    if (nvmlDeviceGetGpuInstanceProfileInfoV(device, kind, &profile) == kSuccess && profile.id == info.profile)
      return print_field("instance_profile", profile.name);
  }
}

void print_mig(Device device) {
  unsigned enabled = 0;
  unsigned pending = 0;
  unsigned count = 0;
  if (nvmlDeviceGetMigMode(device, &enabled, &pending) != kSuccess) return;
  std::printf(",\"mig_enabled\":%s,\"mig_devices\":[", enabled ? "true" : "false");
  if (enabled) nvmlDeviceGetMaxMigDeviceCount(device, &count);
  const char* separator = "";
  for (unsigned index = 0, gpu_instance = 0, compute_instance = 0; index < count; ++index) {
    Device mig = nullptr;
    if (nvmlDeviceGetMigDeviceHandleByIndex(device, index, &mig) != kSuccess ||
        nvmlDeviceGetGpuInstanceId(mig, &gpu_instance) != kSuccess ||
        nvmlDeviceGetComputeInstanceId(mig, &compute_instance) != kSuccess) {
      continue;
    }
    std::printf(R"(%s{"index":%u,"gpu_instance":%u,"compute_instance":%u)", separator, index, gpu_instance,
                compute_instance);
    print_identity(mig, "profile");
    print_instance_profile(device, gpu_instance);
    print_attributes(mig);
    std::putchar('}');
    separator = ",";
  }
  std::putchar(']');
}

/// A virtual GPU with no licence slows to a crawl some time after it starts.
void print_licence(Device device) {
  unsigned mode = 0;
  Licences licences{};
  if (nvmlDeviceGetVirtualizationMode(device, &mode) != kSuccess || mode != kVgpuGuest ||
      nvmlDeviceGetGridLicensableFeatures_v4(device, &licences) != kSuccess || !licences.supported) {
    return;
  }
  bool licensed = false;
  for (const auto& feature : licences.features) licensed |= feature.state != 0;
  std::printf(",\"licensed\":%s", licensed ? "true" : "false");
}

void print_description(Device device) {
  print_identity(device, "name");
  unsigned number = 0;
  int major = 0;
  int minor = 0;
  if (nvmlDeviceGetMinorNumber(device, &number) == kSuccess) std::printf(",\"minor\":%u", number);
  if (nvmlDeviceGetBrand(device, &number) == kSuccess) std::printf(",\"brand\":%u", number);
  if (nvmlDeviceGetPersistenceMode(device, &number) == kSuccess)
    std::printf(",\"persistent\":%s", number ? "true" : "false");
  if (PciInfo pci{}; nvmlDeviceGetPciInfo_v3(device, &pci) == kSuccess) print_field("pci_bus_id", pci.bus_id);
  if (nvmlDeviceGetCudaComputeCapability(device, &major, &minor) == kSuccess) {
    std::printf(R"(,"compute_capability":"%d.%d")", major, minor);
  }
  if (MemoryV2 memory; nvmlDeviceGetMemoryInfo_v2(device, &memory) == kSuccess)
    std::printf(",\"reserved_bytes\":%llu", memory.reserved);
  print_nvlinks(device);
  print_clique(device);
  print_mig(device);
  print_licence(device);
}

void print_gpu(unsigned index) {
  std::printf("{\"index\":%u", index);
  Device device = nullptr;
  distress = kSuccess;
  auto status = nvmlDeviceGetHandleByIndex_v2(index, &device);
  if (status == kSuccess) {
    print_description(device);
    read_vital_signs(device);
    if (distress == kGpuIsLost) status = kGpuIsLost;
  }
  if (status != kSuccess) print_field("problem", meaning(status));
  if (status == kUnknown || status == kTimeout) std::printf(R"(,"nvml_failed":true)");
  end_line();
}

}  // namespace

int inventory(Words words) {
  unsigned count = 0;
  if (const auto status = nvmlDeviceGetCount_v2(&count)) return fail("NVML did not start", meaning(status));
  std::printf("{\"count\":%u", count);
  if (char version[kTextSize + 1] = {}; nvmlSystemGetDriverVersion(version, kTextSize) == kSuccess) {
    print_field("driver_version", version);
  }
  if (int cuda = 0; nvmlSystemGetCudaDriverVersion(&cuda) == kSuccess) std::printf(",\"cuda\":%d", cuda);
  end_line();
  for (const char* index : words) print_gpu(number_in(index));
  for (unsigned index = 0; words.empty() && index < count; ++index) print_gpu(index);
  return 0;
}

int vgpu_names(Words ids) {
  std::printf("{\"count\":%zu", ids.size());
  for (const char* id : ids) {
    char name[kTextSize + 1] = {};
    if (unsigned size = kTextSize; nvmlVgpuTypeGetName(number_in(id), name, &size) == kSuccess) print_field(id, name);
  }
  end_line();
  return 0;
}

}  // namespace davit::nvml
