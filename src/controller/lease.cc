#include "controller/lease.h"

#include "base/clock.h"
#include "controller/journal.h"
#include "k8s/paths.h"

namespace davit {
namespace {

constexpr std::chrono::seconds kLongestLease{600};
constexpr std::chrono::seconds kLeaseTimeout{5};

}  // namespace

Lease::Lease(ControllerOptions options, const EventFd& changed)
    : options_(std::move(options)),
      path_(k8s::paths::object(k8s::paths::leases(options_.name_space), options_.name)),
      changed_(changed),
      api_(options_.credentials, never_) {
  thread_ = std::jthread([this] {
    LoggedProblem problem("the lease");
    do {
      try {
        contend();
        problem.note({});
      } catch (const Error& error) {
        problem.note(one_line(error));
        seen_["stale"] = true;
      }
    } while (!stop_.wait(options_.lease_length / (is_held() ? 6 : 15)));
  });
}

Lease::~Lease() {
  stop_.notify();
  thread_.join();
  try {
    if (is_held()) write({});
  } catch (const std::exception&) {  // it runs out by itself
  }
}

void Lease::write(const std::string& holder) {
  auto now = utc_text(std::time(nullptr));
  now.insert(now.size() - 1, ".000000");
  const auto length = std::chrono::floor<std::chrono::seconds>(options_.lease_length);
  Json lease = {{"metadata", {{"name", options_.name}}},
                {"spec", {{"holderIdentity", holder}, {"leaseDurationSeconds", length.count()}, {"renewTime", now}}}};
  const auto version = string_at(seen_, {"metadata", "resourceVersion"});
  if (!version.empty()) lease["metadata"]["resourceVersion"] = version;
  seen_ = version.empty() ? api_.call("POST", parent_of(path_), lease, kLeaseTimeout)
                          : api_.call("PATCH", path_, lease, kLeaseTimeout);
}

void Lease::contend() {
  if (!is_held() || seen_.contains("stale")) {
    Json lease;
    try {
      lease = api_.call("GET", path_, {}, kLeaseTimeout);
    } catch (const ApiError& error) {
      if (error.status != 404) throw;
    }
    // One that was deleted still has its holder, who makes it again.
    if (lease.is_null() && !at(seen_, {"spec"}).is_null()) lease["spec"] = at(seen_, {"spec"});
    if (at(lease, {"spec"}) != at(seen_, {"spec"})) seen_at_ = Clock::now();
    seen_ = lease;
  }
  const auto holder = string_at(seen_, {"spec", "holderIdentity"});
  // The length is the holder's to state, and another version's may be longer.
  const std::chrono::seconds stated(number_at(seen_, {"spec", "leaseDurationSeconds"}).value_or(0));
  if (!holder.empty() && holder != options_.identity &&
      Clock::now() < seen_at_ + std::clamp<std::chrono::milliseconds>(stated, options_.lease_length, kLongestLease)) {
    held_until_ = Clock::time_point();
    return;
  }
  const auto start = Clock::now();
  write(options_.identity);
  if (held_until_.exchange(start + options_.lease_length - options_.request_timeout()) <= Clock::now())
    changed_.notify();
}

}  // namespace davit
