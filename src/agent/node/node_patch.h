#pragma once

// The changes that bring a Node object into line. Each is a merge patch that holds only for the version that it was
// made from, or null if nothing is to change. Annotations record what is davit's, so nobody else's is ever touched.

#include "agent/node/labels.h"

namespace davit {

constexpr const char* kMigStateLabel = "nvidia.com/mig.config.state";
constexpr const char* kTimestampLabel = "nvidia.com/gfd.timestamp";

/// If `wanted` has the timestamp, it is written only along with some other change.
Json label_patch(const Json& node, Labels wanted);

Json taint_patch(const Json& node, bool wanted);

/// For the Node's status: resources that no device plugin can offer, as they would need a device for each MiB.
Json capacity_patch(const Json& node, const Labels& wanted);

/// `wanted` is by key or type, with null for one that must not be there. The second is a strategic merge patch.
Json annotation_patch(const Json& node, const Json& wanted);
Json condition_patch(const Json& node, const Json& wanted);

/// Why the node's labels tell davit to leave the GPUs to NVIDIA's operator; empty if they do not.
std::string why_handed_over(const Json& labels);

/// Whether the operator is replacing the driver, and needs it to be unused.
bool is_driver_upgrading(const Json& labels);

}  // namespace davit
