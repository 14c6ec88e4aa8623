#pragma once

#include "k8s/api_client.h"

namespace davit {

/// Both in PEM. The certificate signs itself, so the API server is given it as its authority.
struct KeyPair {
  std::string certificate;
  std::string key;
  bool operator==(const KeyPair&) const = default;
};

KeyPair make_key_pair(const std::string& host);

/// The pair in that Secret, which every replica serves. One that is missing, damaged, for another host or in its last
/// year is replaced.
KeyPair shared_key_pair(ApiClient& api, const std::string& secret_path, const std::string& host);

}  // namespace davit
