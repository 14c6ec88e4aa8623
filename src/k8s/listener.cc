#include "k8s/listener.h"

#include <netdb.h>
#include <netinet/tcp.h>

#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace davit {

Fd listen_on(std::string address, uint16_t port) {
  if (address.empty()) {
    Fd both = listen_on("::", port);
    return both ? std::move(both) : listen_on("0.0.0.0", port);
  }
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
  return bound && ::listen(listener.get(), SOMAXCONN) == 0 ? std::move(listener) : Fd();
}

std::string peer_address_of(const Fd& socket) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  char text[NI_MAXHOST] = "";
  if (::getpeername(socket.get(), reinterpret_cast<sockaddr*>(&peer), &size) == 0)
    ::getnameinfo(reinterpret_cast<sockaddr*>(&peer), size, text, sizeof text, nullptr, 0, NI_NUMERICHOST);
  const std::string address = text;
  return address.starts_with("::ffff:") ? address.substr(7) : address;
}

}  // namespace davit
