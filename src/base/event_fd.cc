#include "base/event_fd.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"

namespace davit {

EventFd::EventFd() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!fd_) throw os_error("make", "an eventfd");
}

void EventFd::notify() const { ::eventfd_write(fd(), 1); }

void EventFd::clear() const {
  eventfd_t count = 0;
  ::eventfd_read(fd(), &count);
}

bool EventFd::wait(std::chrono::milliseconds timeout) const {
  pollfd rung{fd(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(::poll(&rung, 1, static_cast<int>(timeout.count()))) > 0;
}

}  // namespace davit
