#include "usage/batch_jobs.h"

#include "base/error.h"
#include "base/file.h"
#include "base/root.h"

namespace davit {

void add_batch_jobs(Snapshot& snapshot, const Path& folder) {
  constexpr size_t kMaxBytes = 64 << 10;
  constexpr size_t kMaxJobs = 256;
  if (folder.empty() || !is_folder(folder)) return;
  // Users may be able to write there, and a link must not bring another file into the metrics.
  const Root root(folder);
  for (auto& use : snapshot.gpus) {
    for (auto& device : use.devices) {
      const auto name = device.mig ? concat(use.gpu->index, ".", device.mig->gpu_instance) : concat(use.gpu->index);
      const Fd file = root.open_regular(name);
      if (!file || static_cast<size_t>(file.status().st_size) > kMaxBytes) continue;
      for (const auto& line : split(file.read_all(2 * kMaxBytes, under(folder, name)), "\r\n")) {
        if (device.jobs.size() < kMaxJobs) add_once(device.jobs, plain_text(line));
      }
    }
  }
}

}  // namespace davit
