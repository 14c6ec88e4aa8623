#include "host/device_nodes.h"

#include <fcntl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "host/procfs.h"

namespace davit {
namespace {

using Role = DeviceNode::Role;

void add(std::vector<DeviceNode>& devices, std::optional<DeviceNode> device) {
  if (device) devices.push_back(std::move(*device));
}

unsigned field(const std::map<std::string, std::string>& fields, const std::string& name, unsigned fallback) {
  const auto found = fields.find(name);
  return found == fields.end() ? fallback : parse_number<unsigned>(found->second).value_or(fallback);
}

/// Makes a thing under a temporary name and renames it into place, so that a concurrent start never misses it.
template <typename Make>
bool replace_entry(const Path& path, const Make& make) {
  const auto temporary = under(parent_of(path), concat(".davit-", ::getpid()));
  if (::mkdir(parent_of(path).c_str(), 0755) == 0) ::chmod(parent_of(path).c_str(), 0755);
  ::unlink(temporary.c_str());
  if (make(temporary.c_str()) && ::rename(temporary.c_str(), path.c_str()) == 0) return true;
  const int cause = errno;
  ::unlink(temporary.c_str());
  errno = cause;
  return false;
}

bool make_node(const DeviceNode& node, uid_t uid = 0) {
  return replace_entry(node.host_path, [&](const char* path) {
    return ::mknod(path, S_IFCHR, makedev(node.major, node.minor)) == 0 && ::chown(path, uid, node.gid) == 0 &&
           ::chmod(path, node.mode) == 0;
  });
}

}  // namespace

DeviceNodes::DeviceNodes(const Settings& settings, Path dev_root)
    : settings_(settings),
      dev_root_(std::move(dev_root)),
      majors_(character_majors(settings.on_host("proc"))),
      params_(read_fields(settings.on_host("proc"), "params")) {}

std::optional<DeviceNode> DeviceNodes::existing(Role role, const Path& path, const std::string& owner) const {
  auto host_path = under(dev_root_, path);
  const auto status = status_of(host_path);
  if (!status || !S_ISCHR(status->st_mode)) return std::nullopt;
  return DeviceNode{role,
                    owner,
                    path,
                    std::move(host_path),
                    major(status->st_rdev),
                    minor(status->st_rdev),
                    status->st_mode & 0777,
                    status->st_gid};
}

std::optional<DeviceNode> DeviceNodes::ensure(DeviceNode node, const std::string& driver, bool may_create) const {
  auto found = existing(node.role, node.path, node.owner);
  const auto major = majors_.find(driver);
  if (major == majors_.end() || (found && found->major == major->second && found->minor == node.minor)) return found;
  node.host_path = under(dev_root_, node.path);
  node.major = major->second;
  if (may_create && settings_.create_device_nodes &&
      make_node(node, driver == "nvidia" ? field(params_, "DeviceFileUID", 0) : 0))
    return node;
  // A node with an old major now belongs to some other driver. A link is the operator's own choice.
  return read_link(node.host_path) ? found : std::nullopt;
}

std::optional<DeviceNode> DeviceNodes::ensure_plain(Role role, const Path& path, const std::string& driver,
                                                    unsigned minor, const std::string& owner) const {
  DeviceNode node{role, owner, path, {}, 0, minor};
  if (driver != "nvidia") return ensure(node, driver, true);
  node.mode = field(params_, "DeviceFileMode", 0666);
  node.gid = field(params_, "DeviceFileGID", 0);
  return ensure(node, driver, field(params_, "ModifyDeviceFiles", 1) == 1);
}

std::optional<DeviceNode> DeviceNodes::capability(Role role, const Path& name, const std::string& owner) const {
  const auto fields = read_fields(settings_.on_host("proc"), "capabilities/" + name);
  if (!fields.contains("DeviceFileMinor")) return std::nullopt;
  const auto minor = field(fields, "DeviceFileMinor", 0);
  const auto path = concat("/dev/nvidia-caps/nvidia-cap", minor);
  return ensure({role, owner, path, {}, 0, minor, field(fields, "DeviceFileMode", 0400)}, "nvidia-caps",
                field(fields, "DeviceFileModify", 1) == 1);
}

std::vector<DeviceNode> DeviceNodes::basic(const std::vector<Gpu>& gpus) const {
  std::vector<DeviceNode> devices;
  add(devices, ensure_plain(Role::kControl, "/dev/nvidiactl", "nvidia", 255));
  add(devices, ensure_plain(Role::kCompute, "/dev/nvidia-uvm", "nvidia-uvm", 0));
  add(devices, ensure_plain(Role::kCompute, "/dev/nvidia-uvm-tools", "nvidia-uvm", 1));
  add(devices, exists(settings_.on_host("sys/module/nvidia_modeset"))
                   ? ensure_plain(Role::kModeset, "/dev/nvidia-modeset", "nvidia", 254)
                   : existing(Role::kModeset, "/dev/nvidia-modeset"));
  for (const auto& gpu : gpus) {
    if (!gpu.minor) continue;
    add(devices, ensure_plain(Role::kGpu, concat("/dev/nvidia", *gpu.minor), "nvidia", *gpu.minor, gpu.pci_bus_id));
  }
  return devices;
}

void DeviceNodes::make_nodes_for_nvml(const std::vector<Gpu>& gpus) const {
  basic(gpus);
  for (const auto& gpu : gpus) {
    for (const auto& name : mig_capabilities(gpu.minor.value_or(0), gpu.mig_instances)) capability(Role::kMig, name);
  }
}

void DeviceNodes::complete(Host& host) const {
  auto& devices = host.devices;
  devices = basic(host.gpus);
  for (const auto& gpu : host.gpus) {
    for (const auto& name : list_folder(settings_.on_host(concat("sys/bus/pci/devices/", gpu.pci_bus_id, "/drm")))) {
      auto drm = existing(Role::kDrm, "/dev/dri/" + name, gpu.pci_bus_id);
      if (drm) drm->by_path_link = concat("pci-", gpu.pci_bus_id, name.starts_with("card") ? "-card" : "-render");
      add(devices, drm);
    }
    for (const auto& mig : gpu.mig_devices) {
      for (const auto& name :
           mig_capabilities(gpu.minor.value_or(0), concat(mig.gpu_instance, "/", mig.compute_instance))) {
        add(devices, capability(Role::kMig, name, mig.uuid));
      }
    }
  }
  add(devices, capability(Role::kMigConfig, "mig/config"));
  add(devices, capability(Role::kMigMonitor, "mig/monitor"));

  for (const auto& name : list_folder(under(dev_root_, "dev"))) {
    if (name.starts_with("nvidia-nvswitch")) add(devices, existing(Role::kNvSwitch, "/dev/" + name));
    if (name.starts_with("nvidia-fs")) add(devices, existing(Role::kGds, "/dev/" + name));
    if (name == "gdrdrv") add(devices, existing(Role::kGdrCopy, "/dev/" + name));
  }
  for (const auto& name : list_folder(under(dev_root_, "dev/infiniband"))) {
    if (name.starts_with("uverbs") || name == "rdma_cm")
      add(devices, existing(Role::kMofed, "/dev/infiniband/" + name));
  }

  const Path first_channel = "/dev/nvidia-caps-imex-channels/channel0";
  if (const auto major = majors_.find("nvidia-caps-imex-channels"); major != majors_.end()) {
    host.first_imex_channel = {Role::kImex, {}, first_channel, under(dev_root_, first_channel), major->second, 0};
    host.first_imex_channel->mode = field(params_, "DeviceFileMode", 0666);
    host.first_imex_channel->gid = field(params_, "DeviceFileGID", 0);
  } else {
    host.first_imex_channel = existing(Role::kImex, first_channel);
  }
  host.imex_channel_count = host.first_imex_channel ? field(params_, "ImexChannelCount", 2048) : 0;
}

void prepare_devices(const std::vector<DeviceNode>& devices, const Settings& settings) {
  for (const auto& device : devices) {
    if (device.role == Role::kImex) {
      const auto status = status_of(device.host_path);
      const bool current = status && status->st_rdev == makedev(device.major, device.minor);
      if (!current && !(settings.create_imex_channels && make_node(device))) {
        throw Error(concat("IMEX channel ", device.minor, " has no device node, and davit may not make one"),
                    concat("as root: mknod -m 666 ", device.host_path, " c ", device.major, " ", device.minor));
      }
    }
    link_by_number(device, settings.on_host("dev/char"));
  }
}

bool link_by_number(const DeviceNode& device, const Path& folder) {
  const auto link = under(folder, concat(device.major, ":", device.minor));
  if (const auto status = status_of(link); status && status->st_rdev == makedev(device.major, device.minor))
    return true;
  const auto dev = parent_of(folder);
  const auto target = name_of(dev) == "dev" && is_within(device.host_path, dev)
                          ? ".." + device.host_path.substr(dev.size())
                          : device.host_path;
  return replace_entry(link, [&](const char* path) { return ::symlink(target.c_str(), path) == 0; });
}

std::vector<int> DeviceNodes::minors_denied_by_cgroup() const {
  std::vector<int> minors;
  for (const auto& name : list_folder(under(dev_root_, "dev"))) {
    const auto minor = name.starts_with("nvidia") ? parse_number(name.substr(6)) : std::nullopt;
    if (minor && ::access(under(dev_root_, "dev/" + name).c_str(), R_OK) != 0 && errno == EPERM)
      minors.push_back(*minor);
  }
  return minors;
}

std::string load_module(const std::string& name, const Settings& settings) {
  if (!settings.load_modules) return "loading modules is turned off";
  // For another user, the driver's own setuid helper is the only way.
  const bool root = ::geteuid() == 0;
  const std::string tool = root ? "modprobe" : "nvidia-modprobe";
  Path program;
  for (const auto* folder : {"usr/local/sbin", "usr/sbin", "sbin", "usr/bin", "run/current-system/sw/bin"}) {
    if (program.empty()) program = find_program(settings.on_host(under(folder, tool))).value_or("");
  }
  if (program.empty()) return concat(tool, " is not installed");

  const auto suffix = cut(name, "nvidia").second;
  std::vector<Strings> attempts = {{program, suffix == "-modeset" ? "-m" : "-c=0"}};
  if (suffix == "-uvm") attempts[0].emplace_back("-u");
  if (root) attempts = {{program, name}};
  if (root && name.starts_with("nvidia")) attempts.push_back({program, "nvidia-current" + suffix});
  std::string failure;
  for (auto& argv : attempts) {
    if (root && exists(under(settings.driver_root, "lib/modules")) && settings.driver_root.size() > 1) {
      argv.insert(argv.end(), {"-d", settings.driver_root});
    }
    const auto outcome = run(argv);
    if (outcome.status == 0) return {};
    if (failure.empty()) failure = concat(tool, " said ", quote(trim(outcome.output)));
  }
  return failure;
}

}  // namespace davit
