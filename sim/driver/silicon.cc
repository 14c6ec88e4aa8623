#include "driver/silicon.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>

namespace davit::sim {

// davit-sim finds this in the library's file by its magic, and overwrites it.
State installed_copy = [] {
  State blank{};
  for (size_t i = 0; i < sizeof DAVIT_SIM_MAGIC; ++i) blank.magic[i] = DAVIT_SIM_MAGIC[i];
  blank.root[0] = '?';
  return blank;
}();

namespace {

int kept_file = -1;
int unified_memory_node = -1;
int held_nodes[kMaxGpus];
unsigned held_count = 0;

struct flock hold_range(short type, off_t first, off_t count) {
  struct flock range {};
  range.l_type = type;
  range.l_start = first;
  range.l_len = count;
  return range;
}

bool is_locked_by_another(off_t byte) {
  auto range = hold_range(F_WRLCK, byte, 1);
  return fcntl(state_file(), F_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void wake(Gpu& gpu) {
  char path[1024];
  std::snprintf(path, sizeof path, "%s/sys/bus/pci/devices/%s/power/runtime_status", root(), gpu.bus_id);
  gpu.board.is_asleep = 0;
  const int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
  dprintf(fd, "active\n");
  close(fd);
}

int open_node(const char* format, unsigned number = 0, int mode = O_RDWR) {
  char path[1024];
  const int length = std::snprintf(path, sizeof path, "%s/dev/", root());
  std::snprintf(path + length, sizeof path - length, format, number);
  return open(path, mode | O_CLOEXEC);
}

/// Without the simulator's module no driver is behind the nodes, so an open that the kernel allows ends in ENXIO.
bool can_open(const char* format, unsigned number = 0, int mode = O_RDWR) {
  const int fd = open_node(format, number, mode);
  if (fd >= 0) return close(fd) == 0;
  // With the module, ENXIO means that it is not loaded or that the node has an old major.
  return (errno == ENXIO || errno == ENODEV) && access("/sys/module/davit_sim_pci", F_OK) != 0;
}

/// The simulator's module gives its version, which modprobe can change without davit-sim.
void learn_module_version() {
  const int fd = state_file() >= 0 ? open_node("nvidiactl") : -1;
  if (fd < 0) return;
  char version[sizeof State::driver_version] = {};
  if (read(fd, version, sizeof version - 1) > 0) std::memcpy(state().driver_version, version, sizeof version);
  close(fd);
}

State* map_state() {
  char path[1024];
  std::snprintf(path, sizeof path, "%s%s", root(), kStatePath);
  int fd = open(path, O_RDWR | O_CLOEXEC);
  const int sharing = fd >= 0 ? MAP_SHARED : MAP_PRIVATE;
  if (fd < 0) fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return &installed_copy;
  const bool whole = lseek(fd, 0, SEEK_END) == sizeof(State);
  void* mapped = whole ? mmap(nullptr, sizeof(State), PROT_READ | PROT_WRITE, sharing, fd, 0) : MAP_FAILED;
  const bool ours = mapped != MAP_FAILED && std::strcmp(static_cast<State*>(mapped)->magic, installed_copy.magic) == 0;
  // Closing it would end the locks that this process holds through the other library.
  if (ours) kept_file = fd;
  return ours ? static_cast<State*>(mapped) : &installed_copy;
}

}  // namespace

const char* root() { return access(installed_copy.root, F_OK) == 0 ? installed_copy.root : ""; }

int state_file() { return state(), kept_file; }

const State& installed() { return installed_copy; }

State& state() {
  static State* live = nullptr;
  if (!live) live = map_state();
  return *live;
}

bool can_reach_driver() {
  const auto platform = state().platform;
  if (state().loaded == Modules::kNone) return false;
  if (platform == Platform::kLinux) learn_module_version();
  return can_open(platform == Platform::kWsl ? "dxg" : platform == Platform::kTegra ? "nvhost-gpu" : "nvidiactl");
}

bool can_reach_unified_memory() {
  if (state().platform != Platform::kLinux) return true;
  if (state().loaded != Modules::kAll || !can_open("nvidia-uvm")) return false;
  // CUDA keeps this node open until the process ends, and so holds the module.
  if (unified_memory_node < 0) unified_memory_node = open_node("nvidia-uvm", 0, O_RDWR | O_NOFOLLOW);
  return true;
}

bool can_reach(const Gpu& gpu) {
  return state().platform != Platform::kLinux || (gpu.binding == Binding::kNvidia && can_open("nvidia%u", gpu.minor));
}

bool can_reach(const Gpu& gpu, const MigDevice& mig) {
  const auto minor = capability_minor(gpu.minor, mig.gpu_instance);
  return can_open("nvidia-caps/nvidia-cap%u", minor, O_RDONLY) &&
         can_open("nvidia-caps/nvidia-cap%u", minor + 1 + mig.compute_instance, O_RDONLY);
}

void hold(const Gpu& gpu) {
  if (gpu.board.is_asleep) wake(state().gpus[&gpu - state().gpus]);
  auto range = hold_range(F_RDLCK, kFirstHoldByte + (&gpu - state().gpus), 1);
  fcntl(state_file(), F_SETLK, &range);
  const int node = open_node("nvidia%u", gpu.minor, O_RDWR | O_NOFOLLOW);
  held_nodes[held_count++] = node >= 0 ? node : open_node("nvidia%u", gpu.minor, O_PATH | O_NOFOLLOW);
}

void let_go_of_all() {
  auto range = hold_range(F_UNLCK, kFirstHoldByte, off_t{2} * kMaxGpus);
  fcntl(state_file(), F_SETLK, &range);
  while (held_count > 0) close(held_nodes[--held_count]);
}

bool is_held_by_another(const Gpu& gpu) { return is_locked_by_another(kFirstHoldByte + (&gpu - state().gpus)); }

void subscribe_to_instances(const Gpu& gpu) {
  auto range = hold_range(F_RDLCK, kFirstSubscriptionByte + (&gpu - state().gpus), 1);
  fcntl(state_file(), F_SETLK, &range);
}

bool has_another_subscriber(const Gpu& gpu) {
  return is_locked_by_another(kFirstSubscriptionByte + (&gpu - state().gpus));
}

bool responds(const Gpu& gpu) {
  const volatile Fault& fault = gpu.fault;
  while (fault == Fault::kHang) usleep(20'000);
  if (fault == Fault::kCrash) std::raise(SIGSEGV);
  return fault != Fault::kLost;
}

}  // namespace davit::sim
