#pragma once

#include <thread>

#include "base/event_fd.h"
#include "controller/certificate.h"

struct ssl_ctx_st;

namespace davit {

/// Answers POSTs of JSON over HTTPS, each connection on a thread of its own. Any pod can reach it, so one address gets
/// only a part of the connections, each for a few seconds.
class WebhookServer {
 public:
  using Answer = std::function<Json(const std::string& path, const Json& request)>;

  WebhookServer(uint16_t port, const KeyPair& pair, Answer answer);
  ~WebhookServer() { stop_.notify(); }

 private:
  void accept_clients();
  void serve(const Fd& socket) const;

  const Answer answer_;
  std::shared_ptr<ssl_ctx_st> context_;
  Fd listener_;
  EventFd stop_;
  std::jthread thread_;
};

}  // namespace davit
