#include "host/discover.h"

#include "base/file.h"
#include "base/root.h"
#include "host/cache.h"
#include "host/cuda_versions.h"
#include "host/gpus.h"
#include "host/node_json.h"
#include "host/procfs.h"
#include "host/store.h"
#include "host/tegra.h"
#include "host/topology.h"
#include "host/wsl.h"

namespace davit {
namespace {

using std::chrono::seconds;

constexpr const char* kDriverContainerRoot = "run/nvidia/driver";

/// What can be known before anything costly is done.
struct Host {
  Settings settings;
  Platform platform = Platform::kLinux;
  std::optional<Module> module;
  std::string boot_id;

  std::string version() const { return module ? module->version : ""; }
  seconds nvml_patience() const { return seconds(settings.nvml_timeout_seconds); }
};

bool has_nvidia_pci_device(const Settings& settings) {
  const auto devices = settings.on_host("sys/bus/pci/devices");
  return std::ranges::any_of(list_folder(devices), [&](const auto& name) {
    return read_value(concat(devices, "/", name, "/vendor")) == "0x10de";
  });
}

void load_main_module(Host& host) {
  const auto& settings = host.settings;
  // Sandboxes such as gVisor have the nodes but no procfs; the installed libraries then give the version.
  if (!has_nvidia_pci_device(settings)) {
    if (exists(under(settings.dev_root, "dev/nvidiactl"))) return;
    throw Error("this host has no NVIDIA GPU: none is on its PCI bus, and the kernel module is not loaded",
                "check with: lspci -d 10de:   (to try davit without a GPU, see davit-sim)");
  }
  const auto failure = load_module("nvidia", settings);
  host.module = loaded_module(settings.on_host("proc"));
  if (host.module) return;
  throw Error(concat("NVIDIA's kernel module is not loaded", failure.empty() ? "" : ": ", failure),
              "install the driver for this kernel, then run: modprobe nvidia; dmesg | tail");
}

Host survey(const Settings& given) {
  Host host{given.checked(), Platform::kLinux, {}, boot_id_of(given)};
  auto& settings = host.settings;
  if (settings.driver_root.empty()) {
    const auto container_root = settings.on_host(kDriverContainerRoot);
    const bool in_container = is_folder(container_root) && Root(container_root).find("usr/bin/nvidia-smi");
    settings.driver_root = in_container ? container_root : settings.host_root;
  }
  if (!is_folder(settings.driver_root)) {
    throw Error(concat("the driver root ", settings.driver_root, " does not exist"),
                "start the driver's container, or correct driver.root");
  }
  if (settings.dev_root.empty()) {
    const bool only_there =
        !exists(settings.on_host("dev/nvidiactl")) && exists(under(settings.driver_root, "dev/nvidiactl"));
    settings.dev_root = only_there ? settings.driver_root : settings.host_root;
  }
  host.module = loaded_module(settings.on_host("proc"));
  if (is_tegra(settings) && (settings.mode == "csv" || is_folder(settings.on_host(settings.csv_dir)))) {
    host.platform = Platform::kTegra;
  } else if (!host.module && is_wsl(settings)) {
    host.platform = Platform::kWsl;
  } else if (!host.module) {
    load_main_module(host);
  }
  return host;
}

seconds max_age(Freshness freshness) {
  return freshness == Freshness::kCached ? seconds::max() : seconds(freshness == Freshness::kRecent ? 2 : 0);
}

FoundDriver find_driver(const Host& host, const std::optional<FoundDriver>& on_host) {
  const auto& settings = host.settings;
  if (host.platform == Platform::kWsl) return find_wsl_driver(settings);
  if (host.platform == Platform::kTegra) return find_tegra_driver(settings, settings.driver_root);
  const bool is_known = on_host && on_host->driver.version == host.version();
  auto found = is_known ? *on_host : find_driver_files(settings, settings.driver_root, host.version());
  prefer_store(settings, found);
  if (!found.driver.files.empty()) return found;
  const auto& installed = found.driver.installed_versions;
  if (installed.empty()) {
    throw Error(concat("the libraries of driver ", host.version(), " are not under ", settings.driver_root),
                "install the driver's user-space packages, or set driver.root or driver.library-paths");
  }
  throw Error(concat("the loaded kernel module is version ", host.version(), ", but the installed libraries are ",
                     join(installed, " and ")),
              "reboot to load the new module; `davit refresh` before an upgrade keeps the old libraries");
}

/// Returns `read(value)`. A cache that parses but has the wrong shape is worked out again.
template <typename Read>
auto read_cached(const Cache& cache, const std::function<Cache::Entry()>& compute, Freshness freshness,
                 const Host& host, const Read& read) {
  // As long as another caller may take, so that two do not start the driver at once.
  const auto patience = driver_start_patience(host.settings) * 2;
  try {
    return read(cache.get(compute, max_age(freshness), patience));
  } catch (const Json::exception&) {
    return read(cache.get(compute, seconds(0), patience));
  }
}

Driver cached_driver(const Host& host, Freshness freshness, const std::optional<FoundDriver>& on_host) {
  const auto& settings = host.settings;
  const Json key = {host.boot_id,           host.version(),        settings.driver_root,  settings.store(),
                    settings.library_paths, settings.config_paths, settings.linker_cache, settings.csv_dir,
                    settings.csv_files,     settings.csv_ignored,  host.platform};
  const auto compute = [&]() -> Cache::Entry {
    auto found = find_driver(host, on_host);
    return {found.driver, std::move(found.watched), false, found.read_at};
  };
  return read_cached(Cache(settings, "driver", to_text(key), false), compute, freshness, host,
                     [](const Json& value) { return value.get<Driver>(); });
}

Cache::Entry take_inventory(const Host& host, const Driver& driver, const std::vector<Gpu>& from_procfs) {
  const auto& settings = host.settings;
  const auto report = ask_nvml(find_nvml(driver, settings));
  auto gpus = merge_gpus(from_procfs, report);
  // Older Jetson releases have no NVML, and their one GPU is not on the PCI bus.
  const bool jetson_without_nvml = host.platform == Platform::kTegra && gpus.empty();
  if (jetson_without_nvml) gpus.emplace_back().name = "Tegra";
  for (auto& gpu : gpus) {
    if (!gpu.pci_bus_id.empty()) gpu.place = read_pci_place(settings.on_host("sys/bus/pci/devices/" + gpu.pci_bus_id));
  }
  const auto failure = jetson_without_nvml ? "" : report.failure;
  return {.value = {{"gpus", gpus},
                    {"rdma_cards", read_rdma_cards(settings.on_host("sys"))},
                    {"driver_version", report.driver_version},
                    {"cuda_version", report.cuda_version},
                    {"failure", failure}},
          .provisional = !failure.empty() || std::ranges::any_of(gpus, [](auto& gpu) { return !gpu.problem.empty(); })};
}

/// The cheap fingerprint under which NVML's answers stay true.
std::string inventory_key(const Host& host, const Driver& driver, const std::vector<int>& denied) {
  const auto& settings = host.settings;
  return to_text({host.boot_id, driver.version, settings.host_root, settings.nvml_library, denied,
                  host.platform == Platform::kWsl
                      ? driver.fixed_files.back().path
                      : gpu_fingerprint(settings.on_host("proc"), settings.on_host("sys"))});
}

void add_gpus(const Host& host, Freshness freshness, const DeviceNodes& nodes, Node& node) {
  const auto denied = nodes.minors_denied_by_cgroup();
  const auto is_denied = [&](const Gpu& gpu) { return gpu.minor && contains(denied, *gpu.minor); };
  node.is_partial = !denied.empty();
  const auto compute = [&] {
    auto gpus = procfs_gpus(node.proc, host.nvml_patience());
    std::erase_if(gpus, is_denied);
    if (host.platform == Platform::kLinux) nodes.make_nodes_for_nvml(gpus);
    return take_inventory(host, node.driver, gpus);
  };
  const Cache cache(host.settings, "gpus", inventory_key(host, node.driver, denied), node.is_partial);
  read_cached(cache, compute, freshness, host, [&](const Json& inventory) {
    inventory.at("gpus").get_to(node.gpus);
    inventory.at("rdma_cards").get_to(node.rdma_cards);
    inventory.at("cuda_version").get_to(node.driver.cuda_version);
    if (node.driver.version.empty()) node.driver.version = string_at(inventory, {"driver_version"});
    if (const auto failure = string_at(inventory, {"failure"}); !failure.empty()) {
      node.warnings.push_back(concat(failure, "; only what the kernel says of the GPUs is known"));
    }
  });
  std::erase_if(node.gpus, is_denied);
  for (auto& gpu : node.gpus) gpu.index = static_cast<int>(&gpu - node.gpus.data());
}

/// nvidia-uvm is loaded early because an upgrade replaces its file with one that the loaded module refuses.
void load_other_modules(const Host& host, Freshness freshness, Node& node) {
  const auto& settings = host.settings;
  if (!character_majors(node.proc).contains("nvidia-uvm")) {
    const auto failure = load_module("nvidia-uvm", settings);
    if (!failure.empty() && !exists(under(settings.dev_root, "dev/nvidia-uvm"))) {
      node.warnings.push_back(concat("CUDA will not work, as the nvidia-uvm module is not loaded: ", failure));
    }
  }
  // Servers often have no such module, so trying would slow every start.
  if (freshness == Freshness::kFresh && !exists(settings.on_host("sys/module/nvidia_modeset"))) {
    load_module("nvidia-modeset", settings);
  }
}

}  // namespace

Node discover(const Settings& given, Freshness freshness, const std::optional<FoundDriver>& on_host) {
  const Host host = survey(given);
  const auto& settings = host.settings;
  Node node;
  node.platform = host.platform;
  node.proc = settings.on_host("proc");
  node.driver = cached_driver(host, freshness == Freshness::kFreshGpus ? Freshness::kCached : freshness, on_host);
  node.warnings = node.driver.warnings;
  if (host.module) node.driver.open_module = host.module->open;
  if (host.module && host.platform == Platform::kLinux) load_other_modules(host, freshness, node);

  const DeviceNodes nodes(settings, settings.dev_root);
  add_gpus(host, freshness, nodes, node);
  if (!node.driver.cuda_version) node.driver.cuda_version = cuda_version_of_driver(node.driver.version);
  if (host.platform == Platform::kLinux) {
    nodes.complete(node);
    if (freshness >= Freshness::kFreshGpus && node.first_imex_channel) {
      for (const auto& name : list_folder(parent_of(node.first_imex_channel->host_path))) {
        if (name.starts_with("channel")) node.imex_channels.push_back(name.substr(7));
      }
    }
    for (auto& file : find_service_files(settings, settings.driver_root)) node.driver.fixed_files.push_back(file);
  } else if (host.platform == Platform::kTegra) {
    node.devices = find_tegra_devices(settings, settings.dev_root, nodes);
  } else if (const auto dxg = nodes.existing(DeviceNode::Role::kGpu, "/dev/dxg")) {
    node.devices = {*dxg};
  }
  return node;
}

std::optional<FoundDriver> driver_on_host(const Settings& settings) {
  const Host host = survey(settings);
  if (host.platform != Platform::kLinux) return std::nullopt;
  return find_driver_files(host.settings, host.settings.driver_root, host.version());
}

}  // namespace davit
