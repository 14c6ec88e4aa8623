#pragma once

#include <atomic>
#include <functional>

#include "base/error.h"
#include "base/event_fd.h"
#include "base/json.h"
#include "k8s/credentials.h"
#include "k8s/tls.h"

namespace davit {

/// The API server's refusal.
class ApiError : public Error {
 public:
  ApiError(int code, const std::string& cause, std::chrono::seconds wait = {});

  int status;
  std::chrono::seconds retry_after;
};

/// The status of an ApiError; zero for any other error.
int api_status(const std::exception& error);

/// The Retry-After of an ApiError; zero for any other error.
std::chrono::seconds retry_after(const std::exception& error);

/// In place of a method: a PATCH that merges lists by their keys.
constexpr const char* kStrategicPatch = "STRATEGIC";

/// And a server-side apply.
constexpr const char* kApplyPatch = "APPLY";

/// JSON over HTTPS, one connection a request: an agent makes only a few an hour. Safe to share between threads.
class ApiClient {
 public:
  /// `credentials` is called for each request. Setting `stop` fails those under way. Requests are counted by
  /// `counter` too.
  ApiClient(std::function<Credentials()> credentials, const EventFd& stop, ApiClient* counter = nullptr)
      : credentials_(std::move(credentials)), stop_(stop), counter_(counter) {}

  /// PATCH sends a merge patch. A status other than 2xx is an ApiError, but a GET that is told to come back within
  /// `timeout` does so.
  Json call(const std::string& method, const std::string& path, const Json& body = {},
            std::chrono::seconds timeout = std::chrono::seconds(15));

  /// Hands over each line of the answer until the server ends it, or sends nothing for `timeout`.
  void stream(const std::string& path, std::chrono::seconds timeout, const std::function<void(const Json&)>& use);

  /// Opens a connection that the next calls share, until one fails. Only for a client that one thread uses.
  void connect(std::chrono::seconds timeout);
  void disconnect() { kept_.reset(); }
  bool is_connected() const { return kept_ != nullptr; }

  std::atomic<uint64_t> reads{0};
  std::atomic<uint64_t> writes{0};

  static constexpr size_t kMaxObjectBytes = size_t{8} << 20;

 private:
  /// Returns the answer's body. If the status is good, any `on_piece` gets the body so far after each read, which
  /// renews the timeout.
  std::string exchange(const std::string& method, const std::string& path, const Json& content,
                       std::chrono::seconds timeout, const std::function<void(std::string&)>& on_piece);

  std::function<Credentials()> credentials_;
  const EventFd& stop_;
  ApiClient* counter_;
  std::unique_ptr<TlsConnection> kept_;
};

}  // namespace davit
