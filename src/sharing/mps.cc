#include "sharing/mps.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/file.h"
#include "base/version.h"
#include "host/limit_files.h"
#include "host/nvml_abi.h"
#include "host/processes.h"
#include "host/store.h"
#include "sharing/driver_programs.h"

namespace davit {
namespace {

constexpr const char* kControl = "nvidia-cuda-mps-control";

/// In /run, since a reboot resets the compute mode too.
Path mps_folder(const Settings& settings, const std::string& uuid = {}) {
  return settings.on_host(under("run/davit/mps", uuid));
}

Strings control_env(const Settings& settings, const std::string& uuid) {
  const auto devices = uuid.starts_with(kClaimMps) ? read_value(under(mps_folder(settings, uuid), "devices")) : uuid;
  return {"CUDA_VISIBLE_DEVICES=" + devices, "CUDA_MPS_PIPE_DIRECTORY=" + under(mps_folder(settings, uuid), "pipe"),
          "CUDA_MPS_LOG_DIRECTORY=" + under(mps_folder(settings, uuid), "log")};
}

/// The folders that clients can write, as the daemon and its commands see them: in a mount namespace of their own,
/// where no link that a client has left leads anywhere.
struct ClientFolders {
  ClientFolders(const Settings& settings, const std::string& uuid)
      : binds{{mps_pipe_folder(settings, uuid), under(mps_folder(settings, uuid), "pipe")},
              {mps_shm_folder(settings, uuid), "/dev/shm"}} {}

  /// In a child, before it runs its program.
  void mount_or_exit() const {
    constexpr unsigned long kNoSymlinks = 256;  // from Linux 5.10
    bool done = ::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) == 0;
    for (const auto& [source, target] : binds) {
      done = done && ::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) == 0 &&
             ::mount(nullptr, target.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_NOSUID | MS_NODEV | kNoSymlinks,
                     nullptr) == 0;
    }
    if (done) return;
    constexpr std::string_view kWhy = "its folders cannot be mounted";
    static_cast<void>(!::write(STDERR_FILENO, kWhy.data(), kWhy.size()));
    ::_exit(1);
  }

  std::pair<Path, Path> binds[2];
};

Outcome tell_daemon(const Host& host, const std::string& uuid, const Settings& settings, const std::string& commands) {
  const Fd input(::memfd_create("commands", MFD_CLOEXEC));
  input.write_all(commands, "the MPS daemon's commands");
  ::lseek(input.get(), 0, SEEK_SET);
  const ClientFolders folders(settings, uuid);
  return run_driver_program(host, settings, {kControl}, control_env(settings, uuid), [&] {
    ::dup2(input.get(), STDIN_FILENO);
    folders.mount_or_exit();
  });
}

std::string text_of(const MpsConfig& config) {
  return concat(config.replicas, config.one_only ? " single" : " several");
}

void set_compute_mode(const Host& host, const std::string& uuid, unsigned mode, const Settings& settings) {
  const auto result =
      call_nvml(find_nvml(host.driver, settings), "change", {concat("compute-mode,", nvml_name(host, uuid), ",", mode)})
          .at(0);
  if (at(result, {"status"}) == 0) return;
  throw Error(concat("the driver did not set the compute mode of ", uuid, ": ", string_at(result, {"meaning"})),
              "MPS needs root, and a GPU that is not virtual");
}

void make_shared_folder(const Path& path, const Settings& settings) {
  // Anyone can make a name in /dev/shm first.
  const auto top = parent_of(parent_of(path));
  make_folders(top);
  const Fd own = Fd::open(top, O_PATH | O_NOFOLLOW | O_DIRECTORY);
  if (!own || own.status().st_uid != ::geteuid() || (own.status().st_mode & 022))
    throw Error(top + " is not davit's own folder", "remove it");
  make_folders(path);
  if (::chmod(path.c_str(), 01777) != 0) throw os_error("open up", path);
  // The folder itself stays, as running clients have it mounted.
  const Fd folder = Fd::open(path, O_RDONLY | O_DIRECTORY);
  for (const auto& entry : folder.entries(path)) ::unlinkat(folder.get(), entry.name.c_str(), 0);
  if (selinux_is_enforcing(settings)) {
    constexpr char kLabel[] = "system_u:object_r:container_file_t:s0";
    ::setxattr(path.c_str(), "security.selinux", kLabel, sizeof kLabel, 0);
  }
}

/// In the namespaces and cgroups of the host's first process, as the end of a pod or a unit ends all in its own.
Outcome start_daemon(const Host& host, const std::string& uuid, const Settings& settings) {
  Strings cgroups = {"/sys/fs/cgroup/cgroup.procs"};
  for (const auto& name : list_folder("/sys/fs/cgroup")) {
    if (!exists("/sys/fs/cgroup/cgroup.controllers"))
      cgroups.push_back(concat("/sys/fs/cgroup/", name, "/cgroup.procs"));
  }
  const ClientFolders folders(settings, uuid);
  const auto log_path = under(mps_folder(settings, uuid), "log/start.log");
  const Fd log = Fd::open(log_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  auto outcome = run_driver_program(host, settings, {kControl, "-d"}, control_env(settings, uuid), [&] {
    enter_host_namespaces({"cgroup", "ipc", "net", "mnt"});
    for (const auto& procs : cgroups) static_cast<void>(!::write(::open(procs.c_str(), O_WRONLY | O_CLOEXEC), "0", 1));
    // The daemon would keep a pipe open for ever.
    for (const int output : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(log.get(), output);
    ::setsid();
    folders.mount_or_exit();
  });
  outcome.output = read_value(log_path);
  return outcome;
}

/// A MIG device has no compute mode.
Strings whole_gpus_of(const MpsGroup& group) {
  auto gpus = group.devices;
  std::erase_if(gpus, [](const std::string& uuid) { return uuid.starts_with("MIG-"); });
  return gpus;
}

}  // namespace

MpsShare mps_share(const Gpu& gpu, int replicas) { return {gpu.usable_mib() / replicas, std::max(100 / replicas, 1)}; }

int max_mps_clients(const Gpu& gpu) {
  return Version::parse(gpu.compute_capability.value_or("0")) >= Version::parse("7.5") ? 48 : 16;
}

// Clients write to both, so neither is in /run, which is small.
Path mps_pipe_folder(const Settings& settings, const std::string& uuid) {
  return settings.on_host(concat("dev/shm/davit-mps/", uuid, "/pipe"));
}
Path mps_shm_folder(const Settings& settings, const std::string& uuid) {
  return under(parent_of(mps_pipe_folder(settings, uuid)), "shm");
}

Path mps_preload_file(const Settings& settings) { return settings.on_host("run/davit/mps.preload"); }

Strings gpus_under_mps(const Settings& settings) {
  auto names = list_folder(mps_folder(settings));
  std::erase_if(names, [](const std::string& name) { return name.starts_with(kClaimMps); });
  return names;
}

bool runs_mps_with(const MpsConfig& config, const std::string& uuid, const Settings& settings) {
  return read_value(under(mps_folder(settings, uuid), "division")) == text_of(config);
}

void keep_mps_running(const Host& host, const MpsGroup& group, const Settings& settings) {
  const auto& name = group.name;
  const auto folder = mps_folder(settings, name);
  // Set each time, as any client can reach the daemon and change them.
  std::string commands;
  for (size_t i = 0; i < group.memory_mib.size(); ++i) {
    if (group.memory_mib[i])
      commands += concat("set_default_device_pinned_mem_limit ", i, " ", group.memory_mib[i], "M\n");
  }
  commands += concat("set_default_active_thread_percentage ", group.thread_percent, "\n");
  const auto mode_file = under(folder, "compute-mode");
  if (exists(mode_file) && tell_daemon(host, name, settings, commands).status == 0) return;

  const auto gpus = whole_gpus_of(group);
  write_file(under(folder, "devices"), join(group.devices, ","));
  if (!exists(mode_file)) {
    std::string modes;
    for (const auto& activity : read_activity(host, gpus, settings)) modes += concat(activity.compute_mode, "\n");
    write_file(mode_file, modes);
  }
  for (const auto* part : {"log", "pipe"}) make_folders(under(folder, part));
  make_shared_folder(mps_pipe_folder(settings, name), settings);
  make_shared_folder(mps_shm_folder(settings, name), settings);
  if (!exists(mps_preload_file(settings))) write_file(mps_preload_file(settings), concat(limit::kMpsLibrary, "\n"));
  // Else a client that finds no daemon would run without its limits.
  for (const auto& uuid : gpus) set_compute_mode(host, uuid, nvml::kExclusiveProcess, settings);
  auto outcome = start_daemon(host, name, settings);
  if (outcome.status == 0) outcome = tell_daemon(host, name, settings, commands);
  if (outcome.status == 0) return;
  Strings devices;
  for (const auto& uuid : group.devices) {
    const auto gpu = std::ranges::find(host.gpus, uuid, &Gpu::uuid);
    devices.push_back(gpu == host.gpus.end() ? uuid : concat("GPU ", gpu->index));
  }
  const auto said = trim(outcome.output);
  throw Error(concat("the MPS daemon of ", join(devices, ", "),
                     " does not start: ", said.empty() ? concat("it ended with status ", outcome.status) : quote(said)),
              "see " + under(folder, "log"));
}

void keep_mps_running(const Host& host, const Gpu& gpu, const MpsConfig& config, const Settings& settings) {
  const auto folder = mps_folder(settings, gpu.uuid);
  if (!exists(under(folder, "compute-mode"))) write_file(under(folder, "division"), text_of(config));
  const auto share = mps_share(gpu, config.one_only ? config.replicas : 1);
  keep_mps_running(host, {gpu.uuid, {gpu.uuid}, {share.memory_mib}, share.thread_percent}, settings);
}

void stop_mps(const Host& host, const MpsGroup& group, const Settings& settings) {
  const auto folder = mps_folder(settings, group.name);
  if (!exists(folder)) return;
  if (std::ranges::find(host.driver.files, kControl, &DriverFile::name) != host.driver.files.end()) {
    tell_daemon(host, group.name, settings, "quit\n");
  }
  const auto gpus = whole_gpus_of(group);
  const auto modes = split(read_value(under(folder, "compute-mode")), "\n");
  for (size_t i = 0; i < std::min(gpus.size(), modes.size()); ++i) {
    const auto gpu = std::ranges::find(host.gpus, gpus[i], &Gpu::uuid);
    const auto mode = parse_number<unsigned>(modes[i]);
    if (mode && gpu != host.gpus.end() && gpu->problem.empty()) set_compute_mode(host, gpus[i], *mode, settings);
  }
  remove_all(parent_of(mps_shm_folder(settings, group.name)));
  remove_all(folder);
}

bool stop_mps(const Host& host, const std::string& uuid, const Settings& settings) {
  if (std::ranges::find(host.gpus, uuid, &Gpu::uuid) == host.gpus.end()) {
    remove_all(parent_of(mps_shm_folder(settings, uuid)));
    remove_all(mps_folder(settings, uuid));
    return true;
  }
  const auto activity = read_activity(host, {uuid}, settings).at(0);
  // The kernel cuts a name to 15 characters.
  const auto is_client = [](const auto& process) {
    return !process.only_draws && describe_process(concat(process.pid)).name != "nvidia-cuda-mps";
  };
  if (std::ranges::any_of(activity.processes, is_client)) return false;
  stop_mps(host, MpsGroup{uuid, {uuid}, {}}, settings);
  return true;
}

}  // namespace davit
