#pragma once

// What the commands do on a host, where there may be no agent.

#include <set>

#include "health/ledger.h"
#include "health/validation.h"

namespace davit {

struct Checkup {
  Ledger ledger;
  bool is_watched = false;  ///< whether the ledger is a running agent's
  std::string problem;
  std::set<std::string> unseen = {};  ///< the GPUs that this look got no answer about
};

/// A running agent's verdicts, or else those of one look at the GPUs and the kernel's log, which are stored. Without
/// `config`, that of the last look holds.
Checkup check_up(const Node& node, const std::optional<Json>& config, const Settings& settings);

/// The GPUs that `names` stand for, each once; a MIG device stands for its GPU. An unknown name is BadInput.
std::vector<const Gpu*> gpus_named(const Node& node, const Strings& names);

/// Keeps them from new pods, resets them, and unless `level` is absent validates them. Those that pass lose their
/// verdicts; the others need a person.
Validation reset_and_return(const Node& node, const Strings& uuids, std::optional<Thoroughness> level,
                            const Settings& settings, const std::function<void(const std::string&)>& progress);

}  // namespace davit
