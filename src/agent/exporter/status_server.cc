#include "agent/exporter/status_server.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <list>

#include "base/error.h"
#include "http/message.h"

namespace davit {
namespace {

constexpr char kTlsHandshake = 0x16;
constexpr std::chrono::seconds kClientLife{30};
constexpr int kAcceptRetryMs = 100;

Fd listen_on(std::string address, uint16_t port) {
  if (address.starts_with('[') && address.ends_with(']')) address = address.substr(1, address.size() - 2);
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(address == "localhost" ? "127.0.0.1" : address.c_str(), concat(port).c_str(), &hints, &found) !=
      0) {
    throw BadInput(concat(quote(address), " is not an IP address"),
                   "give --address one such as 127.0.0.1, and the port to --port");
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  Fd listener(::socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  const int off = 0;
  ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  ::setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
  ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const bool bound = ::bind(listener.get(), found->ai_addr, found->ai_addrlen) == 0;
  return bound && ::listen(listener.get(), 64) == 0 ? std::move(listener) : Fd();
}

/// Empty for this host's own loopback, whose users have other ways to spend its time.
std::string remote_address_of(const Fd& socket) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  char text[NI_MAXHOST] = "";
  if (::getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size) == 0)
    ::getnameinfo(reinterpret_cast<sockaddr*>(&peer), size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  const std::string address = text;
  return address == "::1" || address.starts_with("127.") || address.starts_with("::ffff:127.") ? "" : address;
}

std::string reply_with(Page page, bool has_body = true) {
  HttpMessage reply{
      .status = page.status,
      .headers = {{"Content-Type", std::string(page.type)},
                  {"Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:"},
                  {"X-Content-Type-Options", "nosniff"},
                  {"Cache-Control", "no-store"},
                  {"Connection", "close"}},
      .body = std::move(page.body)};
  if (page.status == 401) {
    for (const auto* scheme : {"Basic realm=\"davit\"", "Bearer"})
      reply.headers.emplace_back("WWW-Authenticate", scheme);
  }
  if (page.status == 429) reply.headers.emplace_back("Retry-After", "1");
  return has_body ? reply.head() + reply.body : reply.head();
}

}  // namespace

struct StatusServer::Client {
  Client(Fd accepted, std::chrono::steady_clock::time_point end) : socket(std::move(accepted)), deadline(end) {}

  Fd socket;
  std::chrono::steady_clock::time_point deadline;
  StatusGuard::Session session{nullptr, SSL_free};
  HttpParser parser{HttpParser::Kind::kRequest, "the request", kMaxRequestBytes};
  bool has_spoken = false;
  std::string reply;
  size_t sent = 0;
  short awaits = POLLIN;

  /// Reads into `bytes` until there is a reply, and then writes that. Returns how many moved; 0 to wait, -1 at the end.
  ssize_t transfer(char* bytes, int size) {
    const bool writes = !reply.empty();
    if (!session) {
      awaits = writes ? POLLOUT : POLLIN;
      const auto count = writes ? ::send(socket.get(), &reply[sent], reply.size() - sent, MSG_NOSIGNAL)
                                : ::recv(socket.get(), bytes, size, 0);
      return count > 0 ? count : count < 0 && errno == EAGAIN ? 0 : -1;
    }
    ERR_clear_error();
    const int count = writes ? SSL_write(session.get(), &reply[sent], static_cast<int>(reply.size() - sent))
                             : SSL_read(session.get(), bytes, size);
    if (count > 0) return count;
    const int reason = SSL_get_error(session.get(), count);
    awaits = reason == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN;
    return reason == SSL_ERROR_WANT_READ || reason == SSL_ERROR_WANT_WRITE ? 0 : -1;
  }
};

StatusServer::StatusServer(const std::string& address, uint16_t port, StatusGuard::Files files, Route route)
    : route_(std::move(route)), guard_(std::move(files)), listener_(listen_on(address.empty() ? "::" : address, port)) {
  if (!listener_ && address.empty()) listener_ = listen_on("0.0.0.0", port);
  if (!listener_) {
    const auto error = os_error("listen on", concat(address, address.empty() ? "port " : " port ", port));
    throw Error(error.what(), error.errno_value() == EADDRNOTAVAIL ? "give --address one of this host's"
                                                                   : "choose another with --port");
  }
  thread_ = std::jthread([this] { serve(); });
}

uint16_t StatusServer::port() const {
  sockaddr_in6 address{};  // the port is in the same place in both families
  socklen_t size = sizeof address;
  ::getsockname(listener_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

std::string StatusServer::answer(const Client& client) {
  const auto& request = client.parser.message;
  const auto caller = remote_address_of(client.socket);
  const auto& method = request.method;
  const auto path = cut(request.target, "?").first;
  const bool is_probe = path == "/healthz" || path == "/readyz";
  if (!is_probe && !caller.empty() && !budget_.admits(caller, std::chrono::steady_clock::now()))
    return reply_with(
        {429, concat("past the limit of ", RequestBudget::kEachSecond, " requests a second; ask less often\n")});
  auto page = method != "GET" && method != "HEAD"                ? Page{405, "use GET\n"}
              : !is_probe && guard_.has_tls() && !client.session ? Page{400, "use https\n"}
              : !is_probe && !guard_.admits(request.header("Authorization"))
                  ? Page{401, "give the token, as a bearer's or as the password\n"}
                  : route_({path, has_substring(request.header("Accept"), "text/html")});
  return reply_with(std::move(page), method != "HEAD");
}

bool StatusServer::advance(Client& client) {
  char bytes[2048];
  if (guard_.has_tls() && !client.session && !client.has_spoken &&
      ::recv(client.socket.get(), bytes, 1, MSG_PEEK) == 1 && bytes[0] == kTlsHandshake) {
    client.session = guard_.accept(client.socket.get());
    if (!client.session) return false;
  }
  while (client.reply.empty() || client.sent < client.reply.size()) {
    const auto count = client.transfer(bytes, sizeof bytes);
    if (count <= 0) return count == 0;
    if (!client.reply.empty()) {
      client.sent += count;
      continue;
    }
    client.has_spoken = true;
    try {
      client.parser.feed({bytes, static_cast<size_t>(count)});
      if (client.parser.is_done()) client.reply = answer(client);
    } catch (const HttpHeadTooLarge& error) {
      client.reply = reply_with({431, concat(error.what(), "; send fewer or shorter ones\n")});
    } catch (const std::exception& error) {
      client.reply = reply_with({client.parser.is_done() ? 500 : 400, one_line(error) + "\n"});
    }
  }
  if (client.session) SSL_shutdown(client.session.get());
  return false;
}

void StatusServer::serve() {
  std::list<Client> clients;
  // A connection that cannot be accepted stays queued, so polling the listener for it would spin.
  bool is_starved = false;
  while (!stop_.is_set()) {
    std::vector<pollfd> waits = {{stop_.fd(), POLLIN, 0}, {is_starved ? -1 : listener_.get(), POLLIN, 0}};
    for (const auto& client : clients) waits.push_back({client.socket.get(), client.awaits, 0});
    ::poll(waits.data(), waits.size(), is_starved ? kAcceptRetryMs : clients.empty() ? -1 : 5000);
    const auto now = std::chrono::steady_clock::now();
    auto wait = waits.begin() + 2;
    for (auto client = clients.begin(); client != clients.end(); ++wait) {
      const bool stays = now < client->deadline && (!wait->revents || advance(*client));
      client = stays ? std::next(client) : clients.erase(client);
    }
    Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    is_starved = !socket && errno != EAGAIN && errno != ECONNABORTED;
    if (socket) {
      if (clients.size() == kMaxClients) {
        const auto silent = std::ranges::find_if(clients, [](const Client& client) { return client.reply.empty(); });
        clients.erase(silent == clients.end() ? clients.begin() : silent);
      }
      clients.emplace_back(std::move(socket), now + kClientLife);
    }
  }
}

}  // namespace davit
