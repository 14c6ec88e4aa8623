#include "agent/dra/claim_reader.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "k8s/paths.h"

namespace davit {
namespace {

constexpr std::chrono::seconds kClaimTimeout{5};

/// The API server closes a connection that has sent nothing for 32 seconds.
constexpr int kKeepConnectionMs = 25'000;

[[noreturn]] void give_up_on_claim() {
  throw Error("the API server does not answer", "the kubelet tries again by itself");
}

Json fetch_claim(ApiClient& api, const std::string& path) {
  for (bool is_old = api.is_connected();; is_old = false) {
    try {
      if (!is_old) api.connect(kClaimTimeout);
      return api.call("GET", path, {}, kClaimTimeout);
    } catch (const ApiError& error) {
      if (error.status != 404) throw;
      return {};
    } catch (const Error&) {
      if (!is_old) throw;
    }
  }
}

}  // namespace

ClaimReader::ClaimReader(ClusterLink& cluster, const Path& pods_folder)
    : new_pods_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  ::inotify_add_watch(new_pods_.get(), pods_folder.c_str(), IN_CREATE);
  thread_ = cluster.spawn([this](ApiClient& api, const EventFd& stop) { serve(api, stop); });
}

Json ClaimReader::read(const ClaimName& id) {
  const auto deadline = std::chrono::steady_clock::now() + 3 * kClaimTimeout;
  Question question{k8s::paths::object(k8s::paths::resource_claims(id.name_space), id.name), deadline, {}};
  auto answer = question.answer.get_future();
  {
    const std::lock_guard lock(mutex_);
    questions_.push_back(std::move(question));
  }
  asked_.notify();
  if (answer.wait_until(deadline) != std::future_status::ready) give_up_on_claim();
  return answer.get();
}

void ClaimReader::serve(ApiClient& api, const EventFd& stop) {
  while (!stop.is_set()) {
    pollfd waits[] = {{new_pods_.get(), POLLIN, 0}, {asked_.fd(), POLLIN, 0}, {stop.fd(), POLLIN, 0}};
    if (::poll(waits, std::size(waits), api.is_connected() ? kKeepConnectionMs : -1) == 0) api.disconnect();
    try {
      char events[4096];
      if (::read(new_pods_.get(), events, sizeof events) > 0 && !api.is_connected()) api.connect(kClaimTimeout);
    } catch (const Error&) {  // a question will meet the same, and report it
    }
    asked_.clear();
    std::unique_lock lock(mutex_);
    auto questions = std::exchange(questions_, {});
    lock.unlock();
    for (auto& question : questions) {
      try {
        // A silent server must not leave a queue that outlasts it.
        if (std::chrono::steady_clock::now() >= question.deadline) give_up_on_claim();
        question.answer.set_value(fetch_claim(api, question.path));
      } catch (const Error&) {
        question.answer.set_exception(std::current_exception());
      }
    }
  }
}

}  // namespace davit
