#pragma once

// A capture is what `nvidia-smi -q -x` printed on a real machine.

#include "base/json.h"

namespace davit::sim {

/// Whether the text is nvidia-smi's output in any form, and so no YAML profile.
bool is_from_smi(std::string_view text);

/// The profile of the captured machine. `notes` gets what the capture does not tell and had to be assumed.
Json profile_of_capture(std::string_view text, const std::string& source, Strings& notes);

}  // namespace davit::sim
