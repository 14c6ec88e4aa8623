#include "k8s/fake_api_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>

#include <csignal>

#include "k8s/api_client.h"

namespace davit::k8s {
namespace {

/// Gives `context` a new self-signed certificate for 127.0.0.1, and returns it as PEM.
std::string certify(SSL_CTX* context) {
  const std::shared_ptr<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const std::shared_ptr<X509> owner(X509_new(), X509_free);
  auto* certificate = owner.get();
  X509_gmtime_adj(X509_getm_notBefore(certificate), -60);
  X509_gmtime_adj(X509_getm_notAfter(certificate), 86'400);
  X509_set_version(certificate, X509_VERSION_3);
  X509_set_pubkey(certificate, key.get());
  auto* name = X509_get_subject_name(certificate);
  X509_NAME_add_entry_by_txt(name, "O", MBSTRING_ASC, reinterpret_cast<const uint8_t*>("test"), -1, -1, 0);
  X509_set_issuer_name(certificate, name);
  auto* names = X509V3_EXT_conf_nid(nullptr, nullptr, NID_subject_alt_name, "IP:127.0.0.1");
  X509_add_ext(certificate, names, -1);
  X509_EXTENSION_free(names);
  X509_sign(certificate, key.get(), EVP_sha256());
  SSL_CTX_use_certificate(context, certificate);
  SSL_CTX_use_PrivateKey(context, key.get());

  const std::shared_ptr<BIO> out(BIO_new(BIO_s_mem()), BIO_free);
  PEM_write_bio_X509(out.get(), certificate);
  char* text = nullptr;
  const auto size = BIO_get_mem_data(out.get(), &text);
  return {text, static_cast<size_t>(size)};
}

/// Nothing once the client has left. A client sends no request before it has the last one's answer.
std::optional<FakeRequest> receive_request(SSL* session) {
  std::string text;
  const auto read_more = [&] {
    char bytes[16384];
    const int count = SSL_read(session, bytes, sizeof bytes);
    if (count > 0) text.append(bytes, count);
    return count > 0;
  };
  while (!has_substring(text, "\r\n\r\n")) {
    if (!read_more()) return std::nullopt;
  }
  const auto head = cut(text, "\r\n\r\n").first;
  text.erase(0, head.size() + 4);
  const auto header = [&](const char* name) {
    return std::string(trim(cut(cut(lower(head), concat("\r\n", name, ":")).second, "\r\n").first));
  };
  while (text.size() < parse_number<size_t>(header("content-length")).value_or(0)) {
    if (!read_more()) return std::nullopt;
  }
  const auto [method, rest] = cut(head, " ");
  return FakeRequest{has_substring(header("content-type"), "strategic") ? kStrategicPatch : method,
                     cut(rest, " ").first, text.empty() ? Json() : parse_json(text, "the request")};
}

bool send_text(SSL* session, const std::string& text) {
  return SSL_write(session, text.data(), static_cast<int>(text.size())) > 0;
}

bool send_reply(SSL* session, int status, const Json& body, std::chrono::seconds retry_after = {}) {
  const auto text = to_text(body);
  return send_text(session, concat("HTTP/1.1 ", status, " Fake\r\nContent-Type: application/json\r\n",
                                   retry_after.count() ? concat("Retry-After: ", retry_after.count(), "\r\n") : "",
                                   "Content-Length: ", text.size(), "\r\n\r\n", text));
}

bool send_event(SSL* session, const Json& event) {
  const auto line = to_text(event) + "\n";
  return send_text(session, concat(hex(line.size()), "\r\n", line, "\r\n"));
}

Json status_object(const ApiError& error) {
  return {{"kind", "Status"}, {"code", error.status}, {"message", cut(error.what(), ": ").second}};
}

}  // namespace

FakeApiServer::FakeApiServer()
    : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free),
      listener_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  std::signal(SIGPIPE, SIG_IGN);
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(listener_.get(), generic, size) || ::listen(listener_.get(), 64) ||
      ::getsockname(listener_.get(), generic, &size)) {
    throw os_error("listen on", "127.0.0.1");
  }
  SSL_CTX_set_num_tickets(context_.get(), 0);
  credentials_.host = credentials_.server_name = "127.0.0.1";
  credentials_.port = concat(ntohs(address.sin_port));
  credentials_.authority = certify(context_.get());
  acceptor_ = std::jthread([this] { accept_clients(); });
}

FakeApiServer::~FakeApiServer() {
  ::shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  go_down();
  for (auto& connection : connections_) connection.thread.join();
}

Json FakeApiServer::call(const std::string& method, const std::string& path, const Json& body) {
  const std::lock_guard lock(mutex_);
  if (method != "GET") changed_.notify_all();
  return store_.handle({method, path, body});
}

Json FakeApiServer::find(const std::string& path) {
  try {
    return call("GET", path);
  } catch (const ApiError& error) {
    if (error.status != 404) throw;
    return {};
  }
}

void FakeApiServer::compact() {
  const std::lock_guard lock(mutex_);
  store_.compact();
}

void FakeApiServer::intercept(std::function<void(FakeRequest&)> hook) {
  const std::lock_guard lock(mutex_);
  hook_ = std::move(hook);
}

std::vector<FakeRequest> FakeApiServer::requests() const {
  const std::lock_guard lock(mutex_);
  return requests_;
}

void FakeApiServer::set_state(State state) {
  const std::lock_guard lock(mutex_);
  state_ = state;
  if (state == State::kDown) {
    for (const auto& connection : connections_) ::shutdown(connection.socket.get(), SHUT_RDWR);
  }
  changed_.notify_all();
}

void FakeApiServer::accept_clients() {
  for (;;) {
    Fd socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && (errno == EINTR || errno == ECONNABORTED)) continue;
    if (!socket) return;
    const int on = 1;
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    const std::lock_guard lock(mutex_);
    connections_.remove_if([](const Connection& connection) { return connection.is_done; });
    if (state_ == State::kDown) continue;
    auto& connection = connections_.emplace_back();
    connection.socket = std::move(socket);
    connection.thread = std::jthread([this, &connection] {
      const std::shared_ptr<SSL> session(SSL_new(context_.get()), SSL_free);
      SSL_set_fd(session.get(), connection.socket.get());
      if (SSL_accept(session.get()) == 1) serve(session.get());
      ::shutdown(connection.socket.get(), SHUT_RDWR);
      const std::lock_guard done(mutex_);
      connection.is_done = true;
    });
  }
}

bool FakeApiServer::wait_until_up(std::unique_lock<std::mutex>& lock, SSL* session) {
  changed_.wait(lock, [&] { return state_ != State::kFrozen; });
  pollfd hangup{SSL_get_fd(session), POLLRDHUP, 0};
  return ::poll(&hangup, 1, 0) <= 0;
}

void FakeApiServer::serve(SSL* session) {
  while (auto request = receive_request(session)) {
    std::unique_lock lock(mutex_);
    requests_.push_back(*request);
    if (!wait_until_up(lock, session)) return;
    const auto hook = hook_;
    lock.unlock();
    try {
      if (hook) hook(*request);
      if (!request->parameter("watch").empty()) return stream_events(session, *request);
      send_reply(session, request->method == "POST" ? 201 : 200, call(request->method, request->path, request->body));
    } catch (const ApiError& error) {
      send_reply(session, error.status, status_object(error), error.retry_after);
    }
  }
}

void FakeApiServer::stream_events(SSL* session, const FakeRequest& watch) {
  auto version = parse_number<uint64_t>(watch.parameter("resourceVersion")).value_or(0);
  send_text(session, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n");
  try {
    for (std::unique_lock lock(mutex_); wait_until_up(lock, session);) {
      const auto events = store_.events(watch, version);
      if (events.empty()) changed_.wait(lock);
      lock.unlock();
      for (const auto& event : events) send_event(session, event);
      lock.lock();
    }
  } catch (const ApiError& error) {
    send_event(session, {{"type", "ERROR"}, {"object", status_object(error)}});
    send_text(session, "0\r\n\r\n");
  }
}

}  // namespace davit::k8s
