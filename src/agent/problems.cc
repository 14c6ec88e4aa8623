#include "agent/problems.h"

#include "base/logger.h"

namespace davit {

void Problems::set(const std::string& reason, const std::string& message, Event event) {
  if (message.empty()) {
    if (messages_.erase(reason)) log_info(reason + " is over");
    return;
  }
  if (std::exchange(messages_[reason], message) == message) return;
  log_warning(concat(reason, ": ", message));
  if (cluster_ && event != Event::kNone) cluster_->announce(reason, message, event == Event::kWarning);
}

bool Problems::attempt(const std::string& reason, const std::function<void()>& action) {
  std::string failure;
  try {
    action();
  } catch (const std::exception& error) {
    failure = one_line(error);
  }
  set(reason, failure);
  return failure.empty();
}

}  // namespace davit
