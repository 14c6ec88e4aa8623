#pragma once

#include <stdexcept>
#include <string>

namespace davit {

/// What went wrong in the user's terms, and what to do about it. Ends a command with status 1.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& cause, std::string remedy = {}, int errno_value = 0)
      : std::runtime_error(cause), remedy_(std::move(remedy)), errno_value_(errno_value) {}

  const std::string& remedy() const { return remedy_; }
  int errno_value() const { return errno_value_; }

 private:
  std::string remedy_;
  int errno_value_;
};

/// A wrong call or unreadable input. Ends a command with status 2.
class BadInput : public Error {
 public:
  using Error::Error;
};

/// The error in `errno`: "cannot open /x: Permission denied", with a remedy where one is known.
Error os_error(std::string_view action, std::string_view subject);

/// What went wrong. A library's exception is put in plain words, as its own text names its classes and codes.
std::string cause_of(const std::exception& error);

/// Cause and remedy on one line, for a log.
std::string one_line(const std::exception& error);

/// Prints the error to stderr and returns the exit status that it calls for.
int report(std::string_view program, const std::exception& error);

}  // namespace davit
