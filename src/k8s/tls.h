#pragma once

#include <memory>

#include "base/event_fd.h"
#include "k8s/credentials.h"

struct ssl_st;

namespace davit {

/// A verified TLS connection to the API server. Every wait ends in an Error at the deadline, or when `stop` is set.
class TlsConnection {
 public:
  using Clock = std::chrono::steady_clock;

  TlsConnection(const Credentials& credentials, const EventFd& stop, Clock::time_point deadline);

  void set_deadline(Clock::time_point deadline) { deadline_ = deadline; }
  void write(std::string_view bytes);
  /// Some bytes; none at the end.
  std::string read();

 private:
  void connect(const Credentials& credentials);
  void wait(short events, Clock::time_point deadline) const;
  /// Whether to repeat the call that gave `result`. Waits until that is worth it.
  bool must_repeat(int result) const;

  std::string name_;
  const EventFd& stop_;
  Clock::time_point deadline_;
  Fd socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> session_;
};

}  // namespace davit
