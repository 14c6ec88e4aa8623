#pragma once

// A prepared claim as a CDI spec. The kind, the names and the file are the incumbent's.

#include "agent/config.h"
#include "agent/dra/claim.h"
#include "sharing/mps.h"

namespace davit {

constexpr const char* kClaimSpecPrefix = "k8s.gpu.nvidia.com-claim_";

std::vector<PreparedDevice> prepared_devices(const Claim& claim);

std::vector<MpsGroup> mps_groups(const Claim& claim);

/// Also makes the device nodes that the spec needs on the host.
Json make_claim_spec(const Claim& claim, const Host& host, const Config& config, const Settings& settings);

}  // namespace davit
