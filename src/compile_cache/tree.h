#pragma once

// Folders that a container writes, even while they are walked. No link is followed, and no path is built.

#include "base/fd.h"

namespace davit {

/// The room that all below `folder` takes. Nothing if it has over a million entries, or is nested 64 deep.
std::optional<uint64_t> measure_tree(const Fd& folder);

/// Removes all below `folder`, however deep. Returns false if some of it stays, or a writer keeps up for ten seconds.
bool empty_tree(const Fd& folder);

bool is_empty_folder(const Fd& folder);

}  // namespace davit
