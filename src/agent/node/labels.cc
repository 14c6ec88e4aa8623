#include "agent/node/labels.h"

#include <unistd.h>

#include "base/file.h"
#include "base/version.h"

namespace davit {
namespace {

using Gpus = std::vector<const Gpu*>;

Version version_of(const std::optional<std::string>& text) {
  return Version::parse(text.value_or("")).value_or(Version());
}

std::string family_of(const Version& capability) {
  struct Family {
    unsigned first;
    unsigned last;
    const char* name;
  };
  constexpr Family kFamilies[] = {{10, 19, "tesla"},   {20, 29, "fermi"},       {30, 39, "kepler"},
                                  {50, 59, "maxwell"}, {60, 69, "pascal"},      {70, 74, "volta"},
                                  {75, 79, "turing"},  {80, 88, "ampere"},      {89, 89, "ada-lovelace"},
                                  {90, 99, "hopper"},  {100, 109, "blackwell"}, {120, 129, "blackwell"},
                                  {130, 139, "rubin"}};
  const auto number = capability.part(0) * 10 + capability.part(1);
  for (const auto& family : kFamilies) {
    if (number >= family.first && number <= family.last) return family.name;
  }
  return "undefined";
}

class Labeller {
 public:
  Labeller(const Host& host, const Config& config)
      : config_(config), gpus_(included_gpus(host, config)), offered_(offered_devices(host, config)) {
    std::erase_if(gpus_, [](auto* gpu) { return gpu->name.empty(); });
  }

  Labels run(const Driver& driver, const Machine& machine) && {
    if (gpus_.empty()) return {};
    add_versions(driver);
    add_machine(machine);
    add_model();
    if (config_.mig_strategy != "none") add_mig();
    add_minimums();
    return std::move(labels_);
  }

 private:
  template <typename Value>
  void set(const std::string& name, const Value& value) {
    labels_[has_substring(name, "/") ? name : "nvidia.com/" + name] = label_text(concat(value));
  }

  void add_versions(const Driver& driver) {
    auto parts = split(driver.version, ".");
    parts.resize(3);
    for (const std::string stem : {"cuda.driver", "cuda.driver-version"}) {
      set(stem + ".major", parts[0]);
      set(stem + ".minor", parts[1]);
    }
    set("cuda.driver.rev", parts[2]);
    set("cuda.driver-version.revision", parts[2]);
    set("cuda.driver-version.full", driver.version);
    if (!driver.cuda_version) return;
    const auto cuda = version_of(driver.cuda_version);
    for (const std::string stem : {"cuda.runtime", "cuda.runtime-version"}) {
      set(stem + ".major", cuda.part(0));
      set(stem + ".minor", cuda.part(1));
    }
    set("cuda.runtime-version.full", *driver.cuda_version);
    set("davit.dev/cuda-version", cuda.part(0) * 1000 + cuda.part(1) * 10);
  }

  void add_machine(const Machine& machine) {
    std::set<std::string> classes;
    std::set<std::string> cliques;
    for (const auto* gpu : gpus_) {
      const auto found = machine.class_of.find(gpu->pci_bus_id);
      classes.insert(found == machine.class_of.end() ? "" : found->second);
      if (!gpu->clique.empty()) cliques.insert(gpu->clique);
    }
    const auto common = classes.size() == 1 ? *classes.begin() : "";
    set("gpu.mode", common == "0x030000" ? "graphics" : common == "0x030200" ? "compute" : "unknown");
    if (cliques.size() == 1) set("gpu.clique", *cliques.begin());
    set("gpu.machine", machine.type.empty() ? "unknown" : machine.type);
    const bool mig = std::ranges::any_of(gpus_, [](auto* gpu) { return gpu->mig_enabled.has_value(); });
    set("mig.capable", mig ? "true" : "false");
    set("mps.capable", std::ranges::count(offered_, Offered::Mode::kMps, &Offered::mode) > 0 ? "true" : "false");
    set("vgpu.present", machine.vgpu ? "true" : "false");
    if (std::ranges::any_of(gpus_, [](auto* gpu) { return gpu->licensed.has_value(); })) {
      const bool lacking = std::ranges::any_of(gpus_, [](auto* gpu) { return gpu->licensed == false; });
      set("davit.dev/vgpu-licensed", lacking ? "false" : "true");
    }
    if (!machine.vgpu) return;
    set("vgpu.host-driver-version", machine.vgpu->host_version);
    set("vgpu.host-driver-branch", machine.vgpu->host_branch);
  }

  /// A device that is not offered counts as unshared; a GPU in MIG mode has, as with the incumbent, no replicas.
  void add_stem(const std::string& stem, const Selected& device, const std::string& product, size_t count) {
    const auto item = std::ranges::find(offered_, device, &Offered::device);
    constexpr const char* kStrategies[] = {"none", "time-slicing", "mps", "memory-caps"};
    const bool sliced = !device.mig && device.gpu->mig_enabled == true;
    const int replicas = sliced ? 0 : item == offered_.end() ? 1 : item->replicas;
    set(stem + ".product", product + (replicas > 1 && !item->renamed ? "-SHARED" : ""));
    set(stem + ".count", count);
    set(stem + ".replicas", replicas);
    set(stem + ".sharing-strategy", replicas > 1 ? kStrategies[static_cast<int>(item->mode)] : "none");
    const auto& memory = device.mig ? device.mig->memory_bytes : device.gpu->memory_bytes;
    if (memory) set(stem + ".memory", *memory >> 20);
  }

  /// The incumbent describes any one model of a mixed node. The weakest is the one that misleads no pod.
  void add_model() {
    const auto& gpu = **std::ranges::min_element(gpus_, {}, [](const Gpu* one) {
      return std::tuple(!one->compute_capability, one->mig_enabled == true, version_of(one->compute_capability),
                        one->memory_bytes);
    });
    add_stem("gpu", {&gpu}, gpu.name, std::ranges::count(gpus_, gpu.name, &Gpu::name));
    if (!gpu.compute_capability) return;
    const auto capability = version_of(gpu.compute_capability);
    set("gpu.family", family_of(capability));
    set("gpu.compute.major", capability.part(0));
    set("gpu.compute.minor", capability.part(1));
  }

  void add_mig() {
    set("mig.strategy", config_.mig_strategy);
    const bool single = config_.mig_strategy == "single";
    if (single && !why_not_single(gpus_).empty()) {
      const auto& gpu = **std::ranges::find_if(gpus_, [](auto* one) { return one->mig_enabled == true; });
      set("gpu.product", gpu.name + "-MIG-INVALID");
      for (const auto* name : {"gpu.count", "gpu.replicas", "gpu.memory"}) set(name, 0);
      return set("gpu.sharing-strategy", "");
    }
    std::map<std::string, size_t> counts;
    for (const auto& item : offered_) {
      if (!item.device.mig) continue;
      const auto profile = profile_name(*item.device.mig);
      const auto stem = single ? "gpu" : "mig-" + profile;
      add_stem(stem, item.device, concat(item.device.gpu->name, "-MIG-", profile), ++counts[stem]);
      for (const auto& [name, value] : item.device.mig->attributes) set(concat(stem, ".", name), value);
    }
  }

  void add_minimums() {
    std::set<unsigned> capabilities;
    std::set<uint64_t> memories;
    for (const auto& item : offered_) {
      const auto& [gpu, mig] = item.device;
      const auto capability = version_of(gpu->compute_capability);
      if (gpu->compute_capability) capabilities.insert(capability.part(0) * 10 + capability.part(1));
      if (const auto& memory = mig ? mig->memory_bytes : gpu->memory_bytes) memories.insert(*memory);
    }
    if (!capabilities.empty()) set("davit.dev/compute-capability", *capabilities.begin());
    if (memories.empty()) return;
    set("davit.dev/memory-mib", *memories.begin() >> 20);
    set("davit.dev/memory-gib", *memories.begin() >> 30);
  }

  const Config& config_;
  Gpus gpus_;
  std::vector<Offered> offered_;
  Labels labels_;
};

}  // namespace

Labels make_labels(const Host& host, const Machine& machine, const Config& config) {
  return Labeller(host, config).run(host.driver, machine);
}

void write_feature_file(const Path& path, const Labels& labels, const Path& memory) {
  if (const auto last = read_link(memory); last && last != path) {
    ::unlink(last->c_str());
    ::unlink(memory.c_str());
  }
  if (path.empty()) return;
  if (::symlink(path.c_str(), memory.c_str()) != 0 && errno != EEXIST) throw os_error("make", memory);
  std::string text;
  for (const auto& [name, value] : labels) text += concat(name, "=", value, "\n");
  if (read_file(path) != text) write_file(path, text);
}

}  // namespace davit
