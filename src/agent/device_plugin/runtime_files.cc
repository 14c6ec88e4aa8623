#include "agent/device_plugin/runtime_files.h"

#include "agent/device_plugin/offers.h"
#include "base/file.h"

namespace davit {

Requeue RuntimeFiles::reconcile(const Context& context) {
  if (!context.host) return {};
  const auto& config = context.config;
  if (!config.device_plugin && !config.dra_config.enabled) return withdraw(), Requeue();
  mark_ = {config.exempt_namespaces,
           config.log_only,
           contains(config.strategies, "volume-mounts"),
           {},
           config.probe,
           config.compile_cache ? context.settings.compile_cache_mib : 0};
  keep_mark();
  if (revision_ != context.revision && config.device_plugin) write_specs(context);
  revision_ = context.revision;
  return {};
}

void RuntimeFiles::write_specs(const Context& context) {
  auto config = context.config;
  const auto imex_problem = make_imex_channels(*context.host, config, context.settings);
  agent_.problems.set("NoImexChannel", imex_problem);
  lacks_imex_ = !config.imex_channels.empty() && (!context.host->first_imex_channel || !imex_problem.empty());
  if (lacks_imex_) config.imex_channels.clear();
  if (!context.is_live) return;
  for (const auto& [name, spec] : make_plugin_specs(*context.host, config, context.settings)) {
    const auto path = under(agent_.spec_dir, name);
    const auto text = to_text(spec);
    // After a module load even the same text is written, as an engine caches the device numbers with it.
    if (written_for_[name] != context.fingerprint || read_value(path) != text)
      write_file(path, text, Durability::kUnsynced);
    written_for_[name] = context.fingerprint;
  }
}

/// At each turn, so that a mark that is damaged, or found no room, is soon right.
void RuntimeFiles::keep_mark() {
  if (mark_) agent_.problems.attempt("AccessNotEnforced", [&] { mark_managed(settings_, *mark_); });
}

void RuntimeFiles::expire_mark() {
  /// As long as the kubelet remembers the resources of a plugin that has gone.
  constexpr std::chrono::seconds kRestartGrace = std::chrono::minutes(5);
  if (mark_) mark_->expires = std::time(nullptr) + kRestartGrace.count();
  keep_mark();
}

void RuntimeFiles::withdraw() {
  mark_.reset();
  revision_.reset();
  written_for_.clear();
  unmark_managed(settings_);
}

}  // namespace davit
