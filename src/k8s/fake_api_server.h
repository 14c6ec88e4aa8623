#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "base/fd.h"
#include "k8s/credentials.h"
#include "k8s/fake_object_store.h"

struct ssl_st;
struct ssl_ctx_st;

namespace davit::k8s {

/// An API server for tests: a FakeObjectStore behind TLS on 127.0.0.1. Every method is safe from any thread.
class FakeApiServer {
 public:
  FakeApiServer();
  ~FakeApiServer();

  const Credentials& credentials() const { return credentials_; }

  /// As ApiClient::call, for the test itself: it works while the server is frozen or down, and is not recorded.
  Json call(const std::string& method, const std::string& path, const Json& body = {});
  /// The object or list at `path`; null if there is none.
  Json find(const std::string& path);

  /// Clients connect and then hear nothing until `thaw`. A request whose client has left by then is dropped.
  void freeze() { set_state(State::kFrozen); }
  /// Cuts every connection, and each new one until `thaw`.
  void go_down() { set_state(State::kDown); }
  void thaw() { set_state(State::kUp); }
  /// Forgets past events, so that a watch that is behind must list again.
  void compact();

  /// Sees each client's request first and may edit it, as a webhook does. It refuses by throwing an ApiError.
  void intercept(std::function<void(FakeRequest&)> hook);
  /// What clients have asked so far, in order of arrival.
  std::vector<FakeRequest> requests() const;

 private:
  enum class State { kUp, kFrozen, kDown };
  struct Connection {
    Fd socket;
    bool is_done = false;
    std::jthread thread;
  };

  void set_state(State state);
  void accept_clients();
  void serve(ssl_st* session);
  /// Waits out a freeze. Returns whether the client is still connected.
  bool wait_until_up(std::unique_lock<std::mutex>& lock, ssl_st* session);
  void stream_events(ssl_st* session, const FakeRequest& watch);

  Credentials credentials_;
  std::shared_ptr<ssl_ctx_st> context_;
  Fd listener_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  State state_ = State::kUp;
  FakeObjectStore store_;
  std::function<void(FakeRequest&)> hook_;
  std::vector<FakeRequest> requests_;
  std::list<Connection> connections_;
  std::jthread acceptor_;
};

}  // namespace davit::k8s
