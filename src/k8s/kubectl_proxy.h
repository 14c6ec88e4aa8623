#pragma once

#include "base/json.h"
#include "base/process.h"
#include "http/message.h"

namespace davit {

/// Sends the request on a connected socket, and reads the answer by the deadline. `source` is for messages.
HttpMessage exchange_on(const Fd& socket, const HttpMessage& request, std::chrono::milliseconds timeout,
                        size_t max_bytes, const std::string& source);

/// Many requests to the API server as kubectl's user, for the price of one kubectl. It listens on a socket that only
/// this user can reach.
class KubectlProxy {
 public:
  KubectlProxy();
  KubectlProxy(const KubectlProxy&) = delete;
  KubectlProxy& operator=(const KubectlProxy&) = delete;
  ~KubectlProxy();

  /// Safe from any thread. `token` is for an agent behind the API server's own proxy.
  Json get(const std::string& path, std::chrono::milliseconds timeout = std::chrono::seconds(60),
           const std::string& token = {}) const;

 private:
  Fd connect() const;
  std::string last_complaint() const;

  Path folder_;
  Fd log_;
  std::optional<Subprocess> kubectl_;
};

/// The API server's refusal, or its word that what lies behind it refused.
class Refused : public Error {
 public:
  Refused(int code, const std::string& cause) : Error(cause), status(code) {}
  int status;
};

}  // namespace davit
