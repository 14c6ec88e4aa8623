#pragma once

#include "agent/device_plugin/resources.h"
#include "agent/node/machine.h"

namespace davit {

using Labels = std::map<std::string, std::string>;

/// Those of NVIDIA's feature discovery but its timestamp, and davit's integer ones. None for a node with no GPU.
Labels make_labels(const Host& host, const Machine& machine, const Config& config);

/// Writes the labels for Node Feature Discovery, unless `path` is empty. The link `memory` leads to the last such file,
/// so that it is removed even by a later agent.
void write_feature_file(const Path& path, const Labels& labels, const Path& memory);

}  // namespace davit
