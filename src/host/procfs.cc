#include "host/procfs.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/process.h"
#include "base/version.h"

namespace davit {
namespace {

std::string mig_instances(const Path& proc, int minor) {
  const auto folder = under(proc, concat("driver/nvidia/capabilities/gpu", minor, "/mig"));
  Strings instances;
  for (const auto& gpu_instance : list_folder(folder)) {
    for (const auto& name : list_folder(under(folder, gpu_instance))) {
      if (name.starts_with("ci")) instances.push_back(concat(gpu_instance.substr(2), "/", name.substr(2)));
    }
  }
  return join(instances, "+");
}

std::map<std::string, std::string> parse_fields(std::string_view text) {
  std::map<std::string, std::string> fields;
  for (const auto& line : split(text, "\n")) {
    const auto [key, value] = cut(line, ":");
    fields[key] = trim(value);
  }
  return fields;
}

Path information_of(const Path& proc, const std::string& pci_bus_id) {
  return concat(proc, "/driver/nvidia/gpus/", pci_bus_id, "/information");
}

std::optional<Gpu> parse_gpu(const Path& proc, const std::string& pci_bus_id, std::string_view information) {
  auto fields = parse_fields(information);
  if (fields.empty() || fields["GPU Excluded"] == "Yes") return std::nullopt;
  Gpu gpu;
  gpu.pci_bus_id = canonical_bus_id(pci_bus_id).value_or(pci_bus_id);
  gpu.name = fields["Model"];
  gpu.minor = parse_number(fields["Device Minor"]);
  if (!has_substring(fields["GPU UUID"], "?")) gpu.uuid = fields["GPU UUID"];
  if (gpu.minor) gpu.mig_instances = mig_instances(proc, *gpu.minor);
  return gpu;
}

/// Runs in a fork, as reading a file of the driver's may never end.
void print_file(const Path& path) {
  // A fork that stays stuck must not keep its parent's locks. Linux has the call for that from 5.9.
  if (::syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) != 0) {
    for (int fd = STDERR_FILENO + 1; fd < 1024; ++fd) ::close(fd);
  }
  const Fd file = Fd::open(path, O_RDONLY);
  char chunk[4096];
  for (ssize_t count = 0;
       (count = ::read(file.get(), chunk, sizeof chunk)) > 0 && ::write(STDOUT_FILENO, chunk, count) == count;) {
  }
}

}  // namespace

std::optional<Module> loaded_module(const Path& proc) {
  const auto line = cut(read_value(under(proc, "driver/nvidia/version")), "\n").first;
  for (const auto& word : split(line, " \t")) {
    if (const auto version = Version::parse(word); version && version->size() >= 2) {
      return Module{word, has_substring(line, "Open Kernel Module")};
    }
  }
  return std::nullopt;
}

// The kernel lists users before what they use.
Strings modules_using_driver(const Path& proc) {
  auto lines = split(read_value(under(proc, "modules")), "\n");
  std::ranges::reverse(lines);
  Strings wanted = {"nvidia"};
  Strings users;
  for (const auto& line : lines) {
    const auto fields = split(line, " ");
    if (fields.size() < 4 || !contains(wanted, fields[0])) continue;
    wanted = wanted + split(fields[3], ",");
    if (fields[0] != "nvidia") users.insert(users.begin(), fields[0]);
  }
  return users;
}

std::optional<Gpu> procfs_gpu(const Path& proc, const std::string& pci_bus_id) {
  return parse_gpu(proc, pci_bus_id, read_value(information_of(proc, pci_bus_id)));
}

std::vector<Gpu> procfs_gpus(const Path& proc, std::chrono::seconds timeout) {
  std::vector<Gpu> gpus;
  const auto bus_ids = list_folder(under(proc, "driver/nvidia/gpus"));
  std::deque<Child> readers;
  for (const auto& bus_id : bus_ids) {
    const auto file = information_of(proc, bus_id);
    readers.emplace_back("the driver's files", [&] { print_file(file); });
  }
  Strings texts(bus_ids.size());
  read_together(
      readers, [&] { return timeout; },
      [&](size_t i, const std::string& line) { return (texts[i] += line + "\n").size() < kMiB; });
  for (size_t i = 0; i < bus_ids.size(); ++i) {
    auto gpu = parse_gpu(proc, bus_ids[i], texts[i]);
    if (readers[i].timed_out()) {
      gpu.emplace().pci_bus_id = bus_ids[i];
      gpu->problem = concat("the kernel module did not describe it within ", timeout.count(), " s");
      gpu->is_hung = gpu->nvml_failed = true;
    }
    if (!gpu) continue;
    gpu->index = static_cast<int>(gpus.size());
    gpus.push_back(std::move(*gpu));
  }
  return gpus;
}

std::string gpu_fingerprint(const Path& proc, const Path& sys) {
  // sysfs never reuses an inode number, so these change when the module is reloaded or a GPU is bound again.
  const auto inode_of = [](const Path& path) {
    struct stat status {};
    return ::lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
  };
  auto text = concat(inode_of(under(sys, "module/nvidia")));
  for (const auto& bus_id : list_folder(under(proc, "driver/nvidia/gpus"))) {
    text += concat(" ", bus_id, ",", inode_of(concat(sys, "/bus/pci/devices/", bus_id, "/driver")));
    // A sandbox has a copy of the file, with a size and a meaningful time.
    const auto copy = status_of(information_of(proc, bus_id));
    if (copy && copy->st_size > 0) text += concat(",", copy->st_mtim.tv_sec, ".", copy->st_mtim.tv_nsec);
  }
  for (const auto& name : list_folder(under(proc, "driver/nvidia/capabilities"))) {
    const auto minor = name.starts_with("gpu") ? parse_number(name.substr(3)) : std::nullopt;
    if (!minor) continue;
    text += concat(" ", name, ",", mig_instances(proc, *minor));
    // Instances of one memory size share ids, so a 3g can become a 4g under the same name.
    const auto folder = concat(proc, "/driver/nvidia/capabilities/", name, "/mig");
    for (const auto& instance : list_folder(folder)) {
      if (const auto made = status_of(under(folder, instance)))
        text += concat(",", made->st_mtim.tv_sec, ".", made->st_mtim.tv_nsec);
    }
  }
  return text;
}

Strings mig_capabilities(int gpu_minor, const std::string& mig_instances) {
  Strings names;
  for (const auto& instance : split(mig_instances, "+")) {
    const auto [gpu_instance, compute_instance] = cut(instance, "/");
    const auto folder = concat("gpu", gpu_minor, "/mig/gi", gpu_instance);
    names.insert(names.end(), {folder + "/access", concat(folder, "/ci", compute_instance, "/access")});
  }
  return names;
}

std::map<std::string, unsigned> character_majors(const Path& proc) {
  std::map<std::string, unsigned> majors;
  for (const auto& line : split(cut(read_value(under(proc, "devices")), "Block devices").first, "\n")) {
    const auto [number, name] = cut(line, " ");
    if (const auto major = parse_number<unsigned>(number)) majors[name == "nvidia-frontend" ? "nvidia" : name] = *major;
  }
  return majors;
}

std::map<std::string, std::string> read_fields(const Path& proc, const Path& name) {
  return parse_fields(read_value(under(proc, "driver/nvidia/" + name)));
}

std::optional<std::string> canonical_bus_id(std::string_view text) {
  const auto parts = split(text, ":.");
  if (std::ranges::count(text, ':') != 2 || parts.size() < 3 || parts.size() > 4) return std::nullopt;
  unsigned numbers[4] = {};
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto number = parse_number<unsigned>(parts[i], 16);
    if (!number) return std::nullopt;
    numbers[i] = *number;
  }
  return concat(hex(numbers[0], 4), ":", hex(numbers[1], 2), ":", hex(numbers[2], 2), ".", hex(numbers[3]));
}

}  // namespace davit
