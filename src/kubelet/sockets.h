#pragma once

#include "base/path.h"
#include "base/text.h"

namespace davit {

/// Differs for each file that has been at `path`, even if the inode is reused. Empty if there is none.
std::string identity_of(const Path& path);

/// The pid of the process that listens there, or 0 if it is in another pid namespace. Nothing if none listens.
std::optional<int> listener_of(const Path& socket);
inline bool is_listening(const Path& socket) { return listener_of(socket).has_value(); }

/// The socket in the kubelet's folder on which one of NVIDIA's plugins serves GPUs, or any of `resources`; empty if
/// none.
Path find_live_plugin(const Path& folder, const Strings& resources);

}  // namespace davit
