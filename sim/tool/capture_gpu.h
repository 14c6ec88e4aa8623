#pragma once

// One `gpu` element of a capture, as a GPU of a profile.

#include "base/json.h"
#include "tool/capture_element.h"
#include "tool/capture_model.h"

namespace davit::sim {

/// All but its address. A key is missing where the GPU failed to answer.
Json entry_of_capture(const Element& gpu);

/// The profile's `faults`.
Json faults_of_capture(const Element& gpu);

/// Adds the keys of MIG. Returns the MiB that its instances have in use.
int64_t add_captured_mig(const Element& gpu, const Model& model, Json& entry);

/// Adds `used-mib` and `used-by` for that much memory, of the GPU or of its instance with that id.
void add_captured_use(const Element& gpu, std::optional<int64_t> instance, int64_t used_mib, Json& entry);

}  // namespace davit::sim
