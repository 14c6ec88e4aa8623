#pragma once

#include "base/json.h"
#include "slim/slim.h"

namespace davit {

/// What each library saved, the most first, and then the files that were left.
std::string savings_text(const Slimmed& slimmed);

/// What was written, and what its user must know. With no image, the libraries were changed in place.
std::string outcome_text(const Slimmed& slimmed);

Json slimmed_json(const Slimmed& slimmed);

}  // namespace davit
