#pragma once

// What a capture leaves out, and a GPU's model tells.

#include "base/text.h"

namespace davit::sim {

struct Model {
  std::string name;
  std::string architecture;  ///< as nvidia-smi names it; drivers before 495 have none
  unsigned device_id = 0;

  /// Such as 8.6; empty if the model is unknown.
  std::string compute_capability() const;
  /// How many slices MIG divides it into.
  unsigned mig_slices() const;
};

/// The profile's name for a brand that nvidia-smi prints; empty for an unknown one.
std::string brand_called(std::string_view printed);

}  // namespace davit::sim
