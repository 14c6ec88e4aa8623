#pragma once

#include "agent/cluster_link.h"
#include "base/state_file.h"

namespace davit {

/// Decides which configuration is in force. The last good one and the node's labels are kept on disk, so that a restart
/// needs neither the API server nor a configuration that is good at that moment.
class ConfigSource {
 public:
  /// `file` is --config-file as this thread can open it. With no `memory`, nothing is kept on disk.
  ConfigSource(const Arguments& arguments, Path file, Path memory);

  /// Returns whether another configuration came into force.
  bool update(const ClusterLink::View& view);

  /// Nothing until a good one is known. A default in its place might offer GPUs that are meant to be left out.
  const std::optional<Config>& config() const { return config_; }
  /// Why the wanted one is not in force; empty if it is.
  const std::string& fault() const { return fault_; }
  std::string name() const { return string_at(state_, {"source"}); }
  /// Null if they have never been seen.
  const Json& labels() const { return at(state_, {"labels"}); }

 private:
  /// Source and text; nothing while the cluster has not said.
  std::optional<std::pair<std::string, std::string>> wanted(const ClusterLink::View& view) const;

  const Arguments& arguments_;
  Path file_;
  StateFile<Json> memory_;
  Json state_ = Json::object();
  std::optional<Config> config_;
  std::string fault_;
  bool is_unsaved_ = false;
};

}  // namespace davit
