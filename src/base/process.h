#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <span>

#include "base/fd.h"
#include "base/text.h"

namespace davit {

/// The variable's value; empty if it is unset.
std::string environment(const char* name);

/// The first executable `name` on PATH or in the standard folders. A name with a slash stands for itself.
std::optional<Path> find_program(const std::string& name);

/// The running program's file, with links followed.
Path own_program();

/// Becomes `program`. Returns only by throwing.
[[noreturn]] void exec(const Path& program, const Strings& argv);

/// A child whose output is read a line at a time. It is killed when this goes, or when the parent dies.
class Child {
 public:
  enum class Stderr { kWithOutput, kDiscarded };

  /// `argv[0]` is the program's path; `env` is its whole environment. `prepare` runs in the child, and may only
  /// make system calls.
  Child(const Strings& argv, const Strings& env, Stderr stderr_use, const std::function<void()>& prepare = {});
  /// One that prints files of a driver's, whose reading may never end. A line with only kEndOfFile follows each.
  explicit Child(std::span<const Path> files);
  static constexpr std::string_view kEndOfFile = "\f";
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// The next line; nothing at the end of the output or when patience runs out.
  std::optional<std::string> read_line(std::chrono::milliseconds patience);
  bool timed_out() const { return timed_out_; }

  /// Waits a moment for the end and returns the exit status, 128 + a signal, or -1 if it had to be killed.
  int finish(std::chrono::milliseconds patience);

 private:
  /// Returns true in the child, whose standard output is then the pipe.
  bool start(std::string_view name);

  pid_t pid_ = 0;
  Fd output_;
  std::string unread_;
  bool timed_out_ = false;
};

struct Outcome {
  int status;          ///< as Child::finish
  std::string output;  ///< stdout and stderr together
};

/// Runs one of the host's tools to its end, with a plain PATH unless `env` has one.
Outcome run(const Strings& argv, std::chrono::milliseconds patience = std::chrono::seconds(30), Strings env = {},
            const std::function<void()>& prepare = {});

}  // namespace davit
