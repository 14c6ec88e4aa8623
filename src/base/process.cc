#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <mutex>

#include "base/error.h"
#include "base/file.h"

namespace davit {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr std::string_view kStandardPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

std::vector<char*> c_strings(const Strings& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const auto& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

bool is_executable(const Path& path) { return ::access(path.c_str(), X_OK) == 0 && !is_folder(path); }

milliseconds time_until(Clock::time_point deadline) {
  return std::max(milliseconds(0), std::chrono::ceil<milliseconds>(deadline - Clock::now()));
}

int exit_status(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

/// The lists of pointers are made before the fork, as the fork may not allocate.
std::function<void()> executing(const Strings& argv, const Strings& env, const std::function<void()>& prepare) {
  return [&prepare, c_argv = c_strings(argv), c_env = c_strings(env)] {
    if (prepare) prepare();
    ::execve(c_argv[0], c_argv.data(), c_env.data());
    for (const char* part :
         std::initializer_list<const char*>{"cannot run ", c_argv[0], ": ", std::strerror(errno), "\n"})
      static_cast<void>(!::write(STDERR_FILENO, part, std::strlen(part)));
    ::_exit(127);
  };
}

// No thread waits for these, as a process with threads cannot enter a container's namespaces.
std::mutex unreaped_mutex;
std::vector<pid_t> unreaped;

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

Strings own_environment() {
  Strings variables;
  for (char** variable = environ; *variable; ++variable) variables.emplace_back(*variable);
  return variables;
}

std::optional<Path> find_program(const std::string& name) {
  if (has_substring(name, "/")) return is_executable(name) ? std::optional(name) : std::nullopt;
  for (const auto& folder : split(concat(environment("PATH"), ":", kStandardPath), ":")) {
    // A relative entry would search the working directory, which may be a container's bundle.
    if (folder.starts_with('/') && is_executable(under(folder, name))) return under(folder, name);
  }
  return std::nullopt;
}

Path own_program() {
  auto path = read_link("/proc/self/exe");
  if (!path) throw os_error("read", "/proc/self/exe");
  constexpr std::string_view kReplaced = " (deleted)";  // by an upgrade, since this process started
  if (path->ends_with(kReplaced)) path->resize(path->size() - kReplaced.size());
  return *path;
}

void exec(const Path& program, const Strings& argv) {
  ::execv(program.c_str(), c_strings(argv).data());
  throw os_error("run", program);
}

Pipe::Pipe(std::string_view user) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw os_error("make a pipe for", user);
  reader = Fd(ends[0]);
  writer = Fd(ends[1]);
}

Subprocess::Subprocess(std::string_view name, const Options& options, const std::function<void()>& body) {
  reap_killed_processes();
  const Fd null = Fd::open("/dev/null", O_RDWR);
  pid_ = ::fork();
  if (pid_ < 0) throw os_error("start a process for", name);
  if (pid_ > 0) return;
  if (!options.outlives_parent) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  int target = STDIN_FILENO;
  for (const int source : {options.input, options.output, options.errors})
    ::dup2(source < 0 ? null.get() : source, target++);
  try {
    body();
  } catch (...) {  // the fork must not return into its parent's code
    ::_exit(1);
  }
  ::_exit(0);
}

Subprocess::Subprocess(const Strings& argv, const Strings& env, const Options& options,
                       const std::function<void()>& prepare)
    : Subprocess(argv[0], options, executing(argv, env, prepare)) {}

std::optional<int> Subprocess::wait(milliseconds timeout) {
  if (pid_ == 0) return std::nullopt;
  const auto deadline = Clock::now() + timeout;
  // Before Linux 5.3 there is no such descriptor, and poll only sleeps.
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
  int status = 0;
  while (::waitpid(pid_, &status, WNOHANG) == 0) {
    if (Clock::now() >= deadline) return std::nullopt;
    pollfd ended{.fd = process.get(), .events = POLLIN, .revents = 0};
    ::poll(&ended, 1, process ? static_cast<int>(time_until(deadline).count()) + 1 : 1);
  }
  pid_ = 0;
  return exit_status(status);
}

int Subprocess::wait() {
  if (pid_ == 0) return -1;
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
  pid_ = 0;
  return exit_status(status);
}

void Subprocess::kill() {
  if (pid_ == 0) return;
  ::kill(pid_, SIGKILL);
  if (wait(milliseconds(200))) return;
  const std::lock_guard lock(unreaped_mutex);
  unreaped.push_back(std::exchange(pid_, 0));
}

void reap_killed_processes() {
  const std::lock_guard lock(unreaped_mutex);
  std::erase_if(unreaped, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
}

void enter_host_namespaces(std::initializer_list<const char*> kinds) {
  const Fd folder(::open("/proc/1/ns", O_PATH | O_CLOEXEC));
  for (const auto* kind : kinds) ::setns(Fd(::openat(folder.get(), kind, O_RDONLY | O_CLOEXEC)).get(), 0);
}

Child::Child(const Strings& argv, const Strings& env, Stderr stderr_use, const std::function<void()>& prepare)
    : pipe_(argv[0]),
      process_(argv, env,
               {.output = pipe_.writer.get(), .errors = stderr_use == Stderr::kWithOutput ? pipe_.writer.get() : -1},
               prepare) {
  pipe_.writer = Fd();
}

Child::Child(std::string_view name, const std::function<void()>& body)
    : pipe_(name), process_(name, {.output = pipe_.writer.get()}, body) {
  pipe_.writer = Fd();
}

std::optional<std::string> Child::read_line(milliseconds timeout) {
  const auto deadline = Clock::now() + timeout;
  timed_out_ = false;
  while (!has_substring(unread_, "\n") && unread_.size() < kMiB) {
    pollfd readable{.fd = output().get(), .events = POLLIN, .revents = 0};
    if (TEMP_FAILURE_RETRY(::poll(&readable, 1, static_cast<int>(time_until(deadline).count()))) == 0) {
      timed_out_ = true;
      return std::nullopt;
    }
    char chunk[4096];
    const auto count = TEMP_FAILURE_RETRY(::read(output().get(), chunk, sizeof chunk));
    if (count <= 0) break;
    unread_.append(chunk, count);
  }
  if (unread_.empty()) return std::nullopt;
  auto [line, rest] = cut(unread_, "\n");
  unread_ = std::move(rest);
  return line;
}

int Child::finish(milliseconds timeout) {
  const auto status = process_.wait(timeout);
  process_.kill();
  return status.value_or(-1);
}

void read_together(std::deque<Child>& children, const std::function<milliseconds()>& timeout,
                   const std::function<bool(size_t, const std::string&)>& take) {
  std::vector<pollfd> waits;
  waits.reserve(children.size());
  for (const auto& child : children) waits.push_back({child.output().get(), POLLIN, 0});
  for (auto heard = Clock::now();;) {
    for (size_t i = 0; i < children.size(); ++i) {
      while (waits[i].fd >= 0) {
        const auto line = children[i].read_line({});
        if (children[i].timed_out()) break;
        heard = Clock::now();
        if (!line || !take(i, *line)) waits[i].fd = -1;
      }
    }
    const auto left = time_until(heard + timeout()).count();
    if (left <= 0 || std::ranges::all_of(waits, [](const pollfd& wait) { return wait.fd < 0; })) return;
    ::poll(waits.data(), waits.size(), static_cast<int>(left));
  }
}

Outcome run(const Strings& argv, milliseconds timeout, Strings env, const std::function<void()>& prepare) {
  if (std::ranges::none_of(env, [](const auto& variable) { return variable.starts_with("PATH="); }))
    env.emplace_back("PATH=") += kStandardPath;
  const auto deadline = Clock::now() + timeout;
  Child child(argv, env, Child::Stderr::kWithOutput, prepare);
  std::string output;
  while (output.size() < 4 * kMiB) {
    const auto line = child.read_line(time_until(deadline));
    if (!line) break;
    output += *line + "\n";
  }
  return {child.finish(time_until(deadline)), output};
}

bool is_host_root() { return ::geteuid() == 0 && has_substring(read_value("/proc/self/uid_map"), "4294967295"); }

}  // namespace davit
