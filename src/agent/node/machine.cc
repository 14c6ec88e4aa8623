#include "agent/node/machine.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "host/procfs.h"
#include "host/tegra.h"
#include "host/wsl.h"

namespace davit {
namespace {

constexpr const char* kPciDevices = "sys/bus/pci/devices";

/// Only the standard part: reading further can upset some devices.
std::string read_config_space(const Path& path) {
  std::string bytes(256, '\0');
  bytes.resize(std::max<ssize_t>(::read(Fd::open(path, O_RDONLY).get(), bytes.data(), bytes.size()), 0));
  return bytes;
}

}  // namespace

std::optional<Machine::Vgpu> read_vgpu(std::string_view space) {
  constexpr size_t kFirstCapability = 0x34;
  constexpr size_t kVendorSpecific = 9;
  constexpr size_t kFieldSize = 10;
  const auto byte = [&](size_t at) -> size_t { return at < space.size() ? static_cast<uint8_t>(space[at]) : 0; };
  size_t start = byte(kFirstCapability);
  for (int hops = 0; start != 0 && byte(start) != kVendorSpecific && hops < 64; ++hops) start = byte(start + 1);
  if (start == 0 || byte(start) != kVendorSpecific || byte(start + 3) != 'V' || byte(start + 4) != 'F') return {};

  // Records of an id, a length and data follow the signature. Record 0 describes the host's driver.
  space = space.substr(start, byte(start + 2));
  size_t record = 5;
  while (byte(record) != 0 && byte(record + 1) != 0) record += byte(record + 1);
  if (byte(record) != 0 || record + 2 + 2 * kFieldSize > space.size()) return Machine::Vgpu();
  const auto field = [&](size_t index) {
    const auto text = space.substr(record + 2 + index * kFieldSize, kFieldSize);
    return std::string(text.substr(0, text.find('\0')));
  };
  return Machine::Vgpu{field(0), field(1)};
}

Machine read_machine(const Host& host, const Path& type_file, const Settings& settings) {
  Machine machine;
  if (!type_file.empty()) machine.type = read_value(settings.on_host(type_file));
  for (const auto& gpu : host.gpus) {
    const auto folder = settings.on_host(under(kPciDevices, gpu.pci_bus_id));
    machine.class_of[gpu.pci_bus_id] = read_value(under(folder, "class"));
    if (!machine.vgpu) machine.vgpu = read_vgpu(read_config_space(under(folder, "config")));
  }
  return machine;
}

std::string driver_fingerprint(const Settings& settings) {
  const auto proc = settings.on_host("proc");
  const auto module = loaded_module(proc);
  if (!module) return is_wsl(settings) || is_tegra(settings) ? "built in" : "";
  auto text = concat(module->version, " ", character_majors(proc)["nvidia-uvm"]);
  for (const auto* path : {"sys/module/nvidia", "run/nvidia/driver/usr", "dev/nvidiactl", "dev/infiniband"}) {
    if (const auto status = status_of(settings.on_host(path))) text += concat(" ", status->st_dev, ":", status->st_ino);
  }
  // The strategy `devices` names the daemons' sockets, and a mount whose source is gone fails every start.
  for (const auto* path : {"run/nvidia-persistenced/socket", "run/nvidia-fabricmanager/socket", "tmp/nvidia-mps"}) {
    text += exists(settings.on_host(path)) ? "+" : "-";
  }
  return text + gpu_fingerprint(proc, settings.on_host("sys"));
}

bool has_nvidia_gpu_on_bus(const Settings& settings) {
  return std::ranges::any_of(list_folder(settings.on_host(kPciDevices)), [&](const auto& name) {
    return read_value(settings.on_host(concat(kPciDevices, "/", name, "/vendor"))) == "0x10de";
  });
}

}  // namespace davit
