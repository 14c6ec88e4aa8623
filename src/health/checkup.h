#pragma once

// What the commands do on a host, where there may be no agent.

#include "health/state.h"
#include "health/validation.h"

namespace davit {

struct Checkup {
  HealthState health_state;
  HealthReport report;
  bool is_watched = false;  ///< whether this is a running agent's view
  std::string problem;
};

/// What a running agent knows now; nothing if none watches this host.
std::optional<Checkup> ask_watcher(const Host& host, const Settings& settings);

/// The `davit.health` of the last look or of the agent.
Json stored_health_config(const Settings& settings);

enum class Scrutiny {
  kGlance,    ///< for a command with another job: it waits for no hung GPU, and changes nothing on a healthy host
  kThorough,  ///< also stores the counters and suspicions that the next look goes on from
};

/// A running agent's verdicts, or else those of one look at the GPUs and the kernel's log, which are stored. Without
/// `config`, that of the last look holds.
Checkup check_up(const Host& host, Scrutiny scrutiny, const Settings& settings, const std::optional<Json>& config = {});

/// The GPUs that `names` stand for, each once; a MIG device stands for its GPU. An unknown name is BadInput.
std::vector<const Gpu*> gpus_named(const Host& host, const Strings& names);

/// Keeps them from new pods, resets them, and unless `level` is absent validates them. Those that pass lose their
/// verdicts; the others need a person.
Validation reset_and_return(const Host& host, const Strings& uuids, std::optional<Thoroughness> level,
                            const Settings& settings, const std::function<void(const std::string&)>& progress);

/// The section davit.health of a config file of davit-node's. A wrong one is BadInput.
Json read_health_config(const Path& path);

/// An Error if one of the GPUs cannot be reset, or only together with one that is not named.
Strings uuids_to_reset(const Host& host, const std::vector<const Gpu*>& named);

/// Takes out each device that computed, stored or copied wrongly in that validation.
void record_wrong_data(const Host& host, const Validation& validation, const Settings& settings);

/// Why the GPU should not be validated now, if there is a reason.
std::optional<Error> obstacle_to_validation(const Host& host, const Gpu& gpu, bool even_if_busy,
                                            const Settings& settings);

}  // namespace davit
