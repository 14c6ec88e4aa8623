#pragma once

#include "base/json.h"
#include "base/path.h"
#include "k8s/credentials.h"

namespace davit {

/// Adds what the `exec` of a kubeconfig's user prints, as EKS's kubelet logs in. The answer is kept until shortly
/// before it expires.
void add_plugin_credentials(const Json& exec, const Path& kubeconfig, Credentials& credentials);

}  // namespace davit
