#pragma once

#include <sys/types.h>

#include <chrono>
#include <deque>
#include <functional>

#include "base/fd.h"
#include "base/text.h"

namespace davit {

/// The variable's value; empty if it is unset.
std::string environment(const char* name);

/// All of this process's variables, as NAME=VALUE.
Strings own_environment();

/// The first executable `name` on PATH or in the standard folders. A name with a slash stands for itself.
std::optional<Path> find_program(const std::string& name);

/// Whether this process is root in the initial user namespace.
bool is_host_root();

/// The running program's file, with links followed.
Path own_program();

/// Becomes `program`. Returns only by throwing.
[[noreturn]] void exec(const Path& program, const Strings& argv);

struct Pipe {
  /// `user` is for messages.
  explicit Pipe(std::string_view user);

  Fd reader, writer;
};

/// A child process, which is killed when this object goes.
class Subprocess {
 public:
  struct Options {
    int input = -1, output = -1, errors = -1;  ///< -1 is /dev/null
    bool outlives_parent = false;              ///< else the end of the thread that started it kills it
  };

  /// Runs `body` in a fork. If this process has threads, `body` may only make system calls.
  Subprocess(std::string_view name, const Options& options, const std::function<void()>& body);
  /// `argv[0]` is the program's path; `env` is its whole environment. `prepare` runs in the fork first.
  Subprocess(const Strings& argv, const Strings& env, const Options& options,
             const std::function<void()>& prepare = {});
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess() { kill(); }

  /// 0 once it has been waited for or killed.
  pid_t pid() const { return pid_; }

  /// The exit status, or 128 + a signal; nothing if it still runs after `timeout`.
  std::optional<int> wait(std::chrono::milliseconds timeout);
  int wait();

  /// A process that is stuck in a driver may outlive SIGKILL. After 200 ms it is left to `reap_killed_processes`.
  void kill();

 private:
  pid_t pid_ = 0;
};

/// Reaps the processes that outlived SIGKILL and have ended since. Never blocks. Each start of a process does it too.
void reap_killed_processes();

/// In a fork: enters those namespaces of the host's first process, such as "net", where it may.
void enter_host_namespaces(std::initializer_list<const char*> kinds);

/// A process whose output is read a line at a time.
class Child {
 public:
  enum class Stderr { kWithOutput, kDiscarded };

  /// The arguments are those of Subprocess.
  Child(const Strings& argv, const Strings& env, Stderr stderr_use, const std::function<void()>& prepare = {});
  Child(std::string_view name, const std::function<void()>& body);

  /// For a caller that polls it among others, in place of `read_line`.
  const Fd& output() const { return pipe_.reader; }

  /// The next line; nothing at the end of the output or when the timeout runs out.
  std::optional<std::string> read_line(std::chrono::milliseconds timeout);
  bool timed_out() const { return timed_out_; }

  /// Waits a moment for the end and returns the exit status, 128 + a signal, or -1 if it had to be killed.
  int finish(std::chrono::milliseconds timeout);

 private:
  Pipe pipe_;
  Subprocess process_;
  std::string unread_;
  bool timed_out_ = false;
};

/// Hands `take` the lines of all the children as they come; it returns false for a child's last. Ends when all are
/// done, or none has spoken for `timeout`, so that any number of hung children cost one wait. Those are then
/// `timed_out`.
void read_together(std::deque<Child>& children, const std::function<std::chrono::milliseconds()>& timeout,
                   const std::function<bool(size_t child, const std::string& line)>& take);

struct Outcome {
  int status;          ///< as Child::finish
  std::string output;  ///< stdout and stderr together
};

/// Runs one of the host's tools to its end, with a plain PATH unless `env` has one.
Outcome run(const Strings& argv, std::chrono::milliseconds timeout = std::chrono::seconds(30), Strings env = {},
            const std::function<void()>& prepare = {});

}  // namespace davit
