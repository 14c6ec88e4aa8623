#include "controller/webhook_server.h"

#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <poll.h>

#include <future>
#include <list>

#include "base/file.h"
#include "http/message.h"
#include "k8s/listener.h"

namespace davit {
namespace {

constexpr size_t kMaxConnections = 512;
constexpr int kMaxFromOneAddress = 128;
/// The API server takes no object of over 3 MiB.
constexpr size_t kMaxReviewBytes = 4 * kMiB;
constexpr std::chrono::seconds kConnectionLife{10};

}  // namespace

WebhookServer::WebhookServer(uint16_t port, const KeyPair& pair, Answer answer)
    : answer_(std::move(answer)),
      context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free),
      listener_(listen_on({}, port)) {
  if (!listener_) throw os_error("listen on", concat("port ", port));
  const auto both = pair.certificate + pair.key;
  const std::unique_ptr<BIO, decltype(&BIO_free)> text(BIO_new_mem_buf(both.data(), static_cast<int>(both.size())),
                                                       BIO_free);
  const std::unique_ptr<X509, decltype(&X509_free)> certificate(
      PEM_read_bio_X509(text.get(), nullptr, nullptr, nullptr), X509_free);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(text.get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  if (!context_ || SSL_CTX_use_cert_and_key(context_.get(), certificate.get(), key.get(), nullptr, 1) != 1)
    throw Error("the webhook's certificate cannot be used", "empty its Secret, so that a new one is made");
  SSL_CTX_set_min_proto_version(context_.get(), TLS1_2_VERSION);
  SSL_CTX_set_session_cache_mode(context_.get(), SSL_SESS_CACHE_OFF);
  thread_ = std::jthread([this] { accept_clients(); });
}

void WebhookServer::accept_clients() {
  std::list<std::pair<std::string, std::future<void>>> clients;
  while (!stop_.is_set()) {
    pollfd waits[] = {{stop_.fd(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    ::poll(waits, std::size(waits), -1);
    std::erase_if(clients, [](const auto& client) {
      return client.second.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) stop_.wait(std::chrono::milliseconds(10));
    const auto address = peer_address_of(socket);
    if (!socket || clients.size() >= kMaxConnections ||
        std::ranges::count(clients, address, &decltype(clients)::value_type::first) >= kMaxFromOneAddress)
      continue;
    try {
      clients.emplace_back(address, std::async(std::launch::async, [this, own = std::move(socket)]() mutable {
                             serve(Fd(std::move(own)));
                           }));
    } catch (const std::system_error&) {  // with no thread to be had, the API server admits the pod unchanged
    }
  }
}

void WebhookServer::serve(const Fd& socket) const {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + kConnectionLife;
  const std::unique_ptr<SSL, decltype(&SSL_free)> session(SSL_new(context_.get()), SSL_free);
  if (!session) return;
  SSL_set_fd(session.get(), socket.get());
  SSL_set_accept_state(session.get());
  // Returns how many bytes moved; 0 if the connection is over.
  const auto transfer = [&](const std::function<int()>& call) {
    while (Clock::now() < deadline && !stop_.is_set()) {
      ERR_clear_error();
      const int count = call();
      if (count > 0) return count;
      const int reason = SSL_get_error(session.get(), count);
      if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE) break;
      pollfd wait{socket.get(), static_cast<short>(reason == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT), 0};
      ::poll(&wait, 1, 500);
    }
    return 0;
  };
  HttpMessage reply{.status = 200, .headers = {{"Content-Type", "application/json"}, {"Connection", "close"}}};
  try {
    HttpParser parser(HttpParser::Kind::kRequestWithBody, "the request", 16 << 10);
    while (!parser.is_done()) {
      char bytes[16384];
      const int count = transfer([&] { return SSL_read(session.get(), bytes, sizeof bytes); });
      if (count == 0) return;
      parser.feed({bytes, static_cast<size_t>(count)});
      if (parser.message.body.size() > kMaxReviewBytes) throw Error("the request passes the limit of 4 MiB");
    }
    reply.body =
        to_text(answer_(cut(parser.message.target, "?").first, parse_json(parser.message.body, "the request")));
  } catch (const std::exception& error) {
    reply.status = 400;
    reply.body = to_text({{"message", one_line(error)}});
  }
  const auto text = reply.head() + reply.body;
  if (transfer([&] { return SSL_write(session.get(), text.data(), static_cast<int>(text.size())); }) > 0)
    SSL_shutdown(session.get());
}

}  // namespace davit
