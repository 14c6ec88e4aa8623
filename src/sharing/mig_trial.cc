#include "sharing/mig_trial.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/file.h"
#include "host/driver_lock.h"
#include "sharing/mig_on_demand.h"

namespace davit {
namespace {

/// Instances do not outlast a boot, and neither does this.
Path trial_mark(const std::string& name, const Settings& settings) {
  return settings.on_host("run/davit/mig-trial/" + name);
}

}  // namespace

MigTrial::~MigTrial() {
  for (const auto& gpu : gpus_) {
    try {
      remove_instance(gpu);
    } catch (const std::exception&) {  // the mark stays, for the trial after the GPU's repair
    }
  }
}

void MigTrial::remove_instance(const std::string& gpu) {
  const auto [profile, start] = cut(read_value(trial_mark(gpu, settings_)), " ");
  if (profile.empty()) return;
  remove_mig_instance(host_, gpu, parse_number(profile).value_or(-1), parse_number(start).value_or(-1), settings_);
  disown(gpu, settings_);
}

void MigTrial::disown(const std::string& gpu, const Settings& settings) { remove_all(trial_mark(gpu, settings)); }

void MigTrial::make_testable(const std::string& gpu) {
  if (is_alone_) remove_instance(gpu);
  const auto& now = *std::ranges::find(host_.gpus, gpu, &Gpu::uuid);
  if (now.mig_enabled != true || !now.mig_devices.empty() || !now.problem.empty()) return;
  const auto profiles = read_mig_geometry(host_, gpu, settings_).profiles;
  const auto largest = std::ranges::max_element(profiles, {}, &MigProfile::size);
  if (largest == profiles.end() || largest->starts.empty())
    throw Error("the driver offers no MIG instance to test it on", "see its profiles with: davit mig show");
  write_file(trial_mark(gpu, settings_), concat(largest->id, " ", largest->starts[0]), Durability::kUnsynced);
  gpus_.push_back(gpu);
  presence_ = Fd::open(trial_mark("under-way", settings_), O_RDONLY | O_CREAT | O_NOFOLLOW, 0600);
  share_byte(presence_, 0);
  keep_mig_instance(host_, gpu, largest->id, largest->starts[0], settings_);
}

bool MigTrial::is_under_way(const Settings& settings) {
  return is_byte_shared(Fd::open(trial_mark("under-way", settings), O_RDONLY), 0);
}

}  // namespace davit
