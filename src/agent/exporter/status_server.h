#pragma once

#include <functional>
#include <list>
#include <thread>

#include "agent/exporter/request_budget.h"
#include "agent/exporter/status_guard.h"
#include "base/event_fd.h"

namespace davit {

struct Page {
  int status;
  std::string body;
  std::string_view type = "text/plain; charset=utf-8";
};

struct PageRequest {
  std::string path;
  bool accepts_html = false;
  bool may_see_tenants = true;
  std::string query = {};
};

/// What a client with no token gets besides the probes.
enum class Anonymous {
  kNone,
  kDevices,  ///< everything on loopback, and elsewhere only what names no tenant
  kAll,
};

/// Answers GET requests, on a thread of its own. A slow client holds up no other. /healthz and /readyz need neither TLS
/// nor a token, so that a kubelet's probes work whatever is set.
class StatusServer {
 public:
  using Route = std::function<Page(const PageRequest&)>;

  /// An empty address is all of them, and port 0 any free one. What is wrongly given is BadInput.
  StatusServer(const std::string& address, uint16_t port, StatusGuard::Files files, Anonymous anonymous, Route route);
  ~StatusServer() { stop_.notify(); }

  uint16_t port() const;

  static constexpr size_t kMaxClients = 256;
  static constexpr size_t kMaxUnreadReplies = 32;  ///< each is held in memory
  static constexpr size_t kMaxRequestBytes = 8192;

 private:
  struct Client;
  void serve();
  /// Returns whether there is more to do for the client.
  bool advance(Client& client);
  std::string answer(const Client& client);
  Page page_for(const Client& client, const std::string& path);
  /// Drops a client if more than `limit` are among those that `counts`.
  static void make_room(std::list<Client>& clients, size_t limit, bool (*counts)(const Client&));

  Route route_;
  StatusGuard guard_;
  const Anonymous anonymous_;
  RequestBudget budget_;
  Fd listener_;
  EventFd stop_;
  std::jthread thread_;
};

}  // namespace davit
