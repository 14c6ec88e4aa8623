#pragma once

// Keeps a GPU that is out from a starting container. It reads the stored verdicts, and asks the driver nothing.

#include "health/verdict.h"
#include "inject/rootfs.h"
#include "plan/edits.h"
#include "plan/environment.h"
#include "plan/select.h"

namespace davit {

/// Whether the verdict rests on the hardware's own evidence. A silent NVML or an unready fabric only warns.
bool stops_start(const Verdict& verdict);

/// DAVIT_ALLOW_UNHEALTHY=1, which counts only outside a pod.
bool allows_unhealthy(const Container& container);

/// What is stored, and what a running agent cannot tell. State that cannot be read is a warning, not a refusal.
HealthReport read_health_for_start(const Settings& settings, Strings& warnings);

/// Throws if the request names a device that is out, and else completes its `left_out` and its warnings. Returns the
/// host as `plan()` should see it, in which a GPU that NVML merely failed on is usable.
Host screen_host(Host host, const HealthReport& health, Request& request);

/// The host as a CDI spec should describe it: with each GPU that the hook can judge at a start.
Host host_for_spec(Host host, const Settings& settings);

/// Has the hook judge these devices at each start, as a CDI spec outlasts any verdict.
void screen_in_hook(RootEdits& edits, const Host& host, const std::vector<Selected>& devices, const Settings& settings);

/// The variable by which a CDI device tells the hook that the container named it.
std::string naming_variable(const Selected& device);

/// The hook's part: throws for a device that is out and named, and takes the nodes of the others that are out away.
void screen_devices(Rootfs& rootfs, const RootEdits& edits, const std::map<std::string, std::string>& env,
                    bool allow_unhealthy);

}  // namespace davit
