#pragma once

// The keys of a profile's GPU that tell of one real card: its link, its figures and its state.

#include "base/json.h"
#include "state.h"

namespace davit::sim {

inline const Strings kBoardKeys = {
    "reserved-mib", "used-mib",        "free-mib",  "used-by",        "compute-mode", "pcie-lanes",  "pcie-max-lanes",
    "slot-lanes",   "pcie-generation", "pci-class", "virtualization", "licensed",     "persistence", "runtime-pm",
    "ecc",          "memory-repair",   "fabric",    "cluster",        "readings",     "counters",    "faults"};

/// The GPU's model must be set already, as the defaults follow from it.
void apply_board(const Json& entry, Gpu& gpu);

/// From `used-mib` and `used-by`.
Occupant occupant_of(const Json& entry);

}  // namespace davit::sim
