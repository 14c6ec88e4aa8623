#pragma once

#include "base/path.h"
#include "base/text.h"

namespace davit {

/// Where the API server is, how to know it, and who we are. Certificates and keys are PEM.
struct Credentials {
  std::string host;
  std::string port = "443";
  std::string prefix;       ///< before every path, as proxies such as Rancher's have
  std::string server_name;  ///< what its certificate must name
  std::string authority;    ///< the host's own roots if empty
  std::string token;
  std::string certificate;
  std::string key;
};

/// The current context of one or more kubeconfig files, which merge as kubectl's do.
Credentials read_kubeconfig(const Strings& paths);

/// From $KUBECONFIG, else from the pod's service account. The files are read at each call, as they rotate.
Credentials find_credentials();

}  // namespace davit
