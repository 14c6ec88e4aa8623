#pragma once

#include "base/json.h"
#include "base/path.h"
#include "state.h"

namespace davit::sim {

/// The folder of the libraries, programs and profiles from which a node is made.
Path parts_folder();

Strings profile_names();

/// `name` is a built-in profile's, or the path of a profile or a capture. `notes` gets what a capture does not tell.
Json read_profile(const std::string& name, Strings* notes = nullptr);

/// The silicon that a profile describes, with `driver_version` loaded, or the profile's own if that is empty.
void apply_profile(const Json& profile, const std::string& driver_version, State& state);

void set_driver_version(State& state, const std::string& version);

/// Copies `text` into a fixed field. One that does not fit is BadInput.
void set_text(char* field, size_t size, std::string_view text);
template <size_t size>
void set_text(char (&field)[size], std::string_view text) {
  set_text(field, size, text);
}

}  // namespace davit::sim
