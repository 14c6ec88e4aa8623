#pragma once

// CDI's `containerEdits` object is the form in which edits reach both a CDI spec and an OCI spec.

#include "base/json.h"
#include "host/settings.h"
#include "plan/edits.h"

namespace davit {

/// How a container's users get at a node that is not open to all.
enum class GroupAccess {
  kJoinGroup,  ///< as kOpenNode, and its first process joins the group; needs CDI 0.7.0
  kOpenNode,   ///< the container's copy of the node is open to all
  kNone,
};

Json device_edits(const std::vector<DeviceNode>& devices, GroupAccess access);

/// The edits whole, with the hook that finishes them.
Json container_edits(const Edits& edits, GroupAccess access, const Settings& settings);

}  // namespace davit
