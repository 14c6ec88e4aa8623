#pragma once

// What `davit image slim` leaves in an image's environment, which is all of an image's config that a runtime sees.

#include <map>

#include "base/text.h"

namespace davit {

/// NVIDIA's hook reads it as one more requirement.
constexpr const char* kSlimTargetsVariable = "NVIDIA_REQUIRE_SLIM";
constexpr const char* kSlimSourceVariable = "DAVIT_SLIM_SOURCE";

struct SlimRecord {
  Strings targets;     ///< compute capabilities, such as 9.0; none if the image is whole
  std::string source;  ///< the original's name and digest, if known

  /// `arch=8.0 arch=9.0`
  std::string requirement() const;
};

SlimRecord read_slim_record(const std::map<std::string, std::string>& env);

/// Throws unless the image has its code for that compute capability. An unknown one passes.
void check_slim_target(const SlimRecord& record, const std::string& compute_capability);

}  // namespace davit
