#pragma once

#include "slim/pruner.h"

namespace davit {

/// Passes an unpacked layer to `sink` byte for byte, but for the pruned libraries. Those keep their sizes, so no header
/// changes. A library names its sections only at its end, so it waits in `spool`, which messages call `spool_name`.
void rewrite_layer(Stream& tar, Pruner& pruner, const Fd& spool, const std::string& spool_name, const Sink& sink);

}  // namespace davit
