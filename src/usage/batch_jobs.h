#pragma once

#include "usage/snapshot.h"

namespace davit {

/// Adds the jobs that a scheduler's prolog has noted in `folder`, in dcgm-exporter's layout: a file for each GPU's
/// index, or INDEX.INSTANCE under MIG, with a job on each line.
void add_batch_jobs(Snapshot& snapshot, const Path& folder);

}  // namespace davit
