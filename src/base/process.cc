#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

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

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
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

bool Child::start(std::string_view name) {
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) throw os_error("make a pipe for", name);
  output_ = Fd(ends[0]);
  const Fd input(ends[1]);
  const Fd null = Fd::open("/dev/null", O_RDWR);
  pid_ = ::fork();
  if (pid_ < 0) throw os_error("start a process for", name);
  if (pid_ > 0) return false;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(null.get(), STDIN_FILENO);
  ::dup2(input.get(), STDOUT_FILENO);
  ::dup2(null.get(), STDERR_FILENO);
  return true;
}

Child::Child(const Strings& argv, const Strings& env, Stderr stderr_use, const std::function<void()>& prepare) {
  const auto c_argv = c_strings(argv);
  const auto c_env = c_strings(env);
  if (!start(argv[0])) return;
  if (stderr_use == Stderr::kWithOutput) ::dup2(STDOUT_FILENO, STDERR_FILENO);
  if (prepare) prepare();
  ::execve(c_argv[0], c_argv.data(), c_env.data());
  ::_exit(127);
}

Child::Child(std::span<const Path> files) {
  if (!start("the driver's files")) return;
  // If it stays stuck, it must not keep its parent's locks. Linux has the call for that from 5.9.
  if (::syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0) != 0) {
    for (int fd = STDERR_FILENO + 1; fd < 1024; ++fd) ::close(fd);
  }
  for (const auto& file : files) {
    const int fd = ::open(file.c_str(), O_RDONLY);
    char chunk[4096];
    for (ssize_t count = 0;
         (count = ::read(fd, chunk, sizeof chunk)) > 0 && ::write(STDOUT_FILENO, chunk, count) == count;) {
    }
    ::close(fd);
    if (::write(STDOUT_FILENO, "\n\f\n", 3) != 3) break;
  }
  ::_exit(0);
}

Child::~Child() { finish(milliseconds(0)); }

std::optional<std::string> Child::read_line(milliseconds patience) {
  const auto deadline = Clock::now() + patience;
  while (!has_substring(unread_, "\n") && unread_.size() < kMiB) {
    pollfd readable{.fd = output_.get(), .events = POLLIN, .revents = 0};
    if (TEMP_FAILURE_RETRY(::poll(&readable, 1, static_cast<int>(time_until(deadline).count()))) == 0) {
      timed_out_ = true;
      return std::nullopt;
    }
    char chunk[4096];
    const auto count = TEMP_FAILURE_RETRY(::read(output_.get(), chunk, sizeof chunk));
    if (count <= 0) break;
    unread_.append(chunk, count);
  }
  if (unread_.empty()) return std::nullopt;
  auto [line, rest] = cut(unread_, "\n");
  unread_ = std::move(rest);
  return line;
}

int Child::finish(milliseconds patience) {
  if (pid_ <= 0) return -1;
  const pid_t pid = std::exchange(pid_, 0);
  int status = 0;
  const auto ends_within = [&](milliseconds limit) {
    const auto deadline = Clock::now() + limit;
    // Before Linux 5.3 there is no such descriptor, and poll only sleeps.
    const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
    while (::waitpid(pid, &status, WNOHANG) == 0) {
      if (Clock::now() >= deadline) return false;
      pollfd ended{.fd = process.get(), .events = POLLIN, .revents = 0};
      ::poll(&ended, 1, process ? static_cast<int>(time_until(deadline).count()) + 1 : 1);
    }
    return true;
  };
  if (ends_within(patience)) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  // A process stuck in a driver may outlive SIGKILL, so this wait is bounded too.
  ::kill(pid, SIGKILL);
  ends_within(milliseconds(200));
  return -1;
}

Outcome run(const Strings& argv, milliseconds patience, Strings env, const std::function<void()>& prepare) {
  if (std::ranges::none_of(env, [](const auto& variable) { return variable.starts_with("PATH="); }))
    env.emplace_back("PATH=") += kStandardPath;
  const auto deadline = Clock::now() + patience;
  Child child(argv, env, Child::Stderr::kWithOutput, prepare);
  std::string output;
  while (output.size() < 4 * kMiB) {
    const auto line = child.read_line(time_until(deadline));
    if (!line) break;
    output += *line + "\n";
  }
  return {child.finish(time_until(deadline)), output};
}

}  // namespace davit
