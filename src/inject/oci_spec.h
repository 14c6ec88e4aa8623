#pragma once

// An OCI runtime spec, a bundle's config.json. It is handled as plain JSON so that whatever davit does not know
// survives.

#include "base/json.h"
#include "plan/environment.h"

namespace davit {

/// More than 16 MiB is BadInput.
Json read_oci_spec(const Path& path);

/// The root filesystem that the spec of `bundle` names.
Path root_of(const Json& spec, const Path& bundle);

bool has_user_namespace(const Json& spec);

Container describe_container(const Json& spec);

/// The folders of the container's LD_LIBRARY_PATH.
Strings library_path_of(const Json& spec);

/// Applies a CDI `containerEdits` object. Doing so twice equals doing so once.
void apply_container_edits(Json& spec, const Json& edits);

/// Applies davit's own edits, which yield to the spec's own mounts, and records in the hook what was added.
void apply_own_edits(Json& spec, Json edits, bool engine_request);

/// Takes back what apply_own_edits added, so that a bundle that is used again keeps no GPU of an earlier request.
/// Returns whether there was anything.
bool remove_own_edits(Json& spec);

/// Removes the prestart hook by which Docker asks for GPUs.
void remove_engine_hook(Json& spec);

/// Adds that hook, unless the spec has it.
void add_engine_hook(Json& spec, const Path& program);

}  // namespace davit
