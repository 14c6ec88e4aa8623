// The check runs in a child, so that a driver that hangs or crashes cannot silence the probe, and so that the command
// starts with no trace of CUDA.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <initializer_list>

#include "probe/probe.h"

namespace davit::probe {
namespace {

[[noreturn]] void give_up(const char* action) {
  std::fprintf(stderr, "davit-probe: cannot %s: %s\n", action, std::strerror(errno));
  _exit(1);
}

[[noreturn]] void be_checker(const Options& options, Report& report) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // If it stays stuck in the driver, whoever reads the probe's output must not wait for it.
  const int null = open("/dev/null", O_RDWR);
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) dup2(null, fd);
  std::strcpy(report.step, "looking for the toolkit");
  find_toolkits(report);
  report.passed = check_gpus(options, report);
  _exit(0);
}

long milliseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

/// Returns false if the deadline passes first. A container's first process ends on no signal unless it sees to that.
bool wait_for(pid_t child, unsigned seconds, const sigset_t& signals, int& status) {
  const long deadline = milliseconds_now() + seconds * 1000L;
  while (waitpid(child, &status, WNOHANG) == 0) {
    const long left = deadline - milliseconds_now();
    if (left <= 0) return false;
    const timespec timeout{left / 1000, left % 1000 * 1'000'000};
    if (const int number = sigtimedwait(&signals, nullptr, &timeout); number == SIGTERM || number == SIGINT)
      _exit(128 + number);
  }
  return true;
}

void check_in_child(const Options& options, Report& report) {
  sigset_t signals;
  sigset_t inherited_mask;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, &inherited_mask);
  const auto inherited_handler = std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) give_up("start a process");
  if (child == 0) be_checker(options, report);

  int status = 0;
  const bool ended = wait_for(child, options.timeout_seconds, signals, status);
  if (!ended) kill(child, SIGKILL);
  if (!ended || status != 0 || (!report.passed && !report.cause[0])) {
    report.passed = false;
    const char* remedy = "on the host, run: davit doctor";
    if (!ended) {
      std::snprintf(report.cause, sizeof report.cause, "no answer within %u s while %s", options.timeout_seconds,
                    report.step);
    } else if (WIFSIGNALED(status)) {
      std::snprintf(report.cause, sizeof report.cause, "the check died of signal %d while %s", WTERMSIG(status),
                    report.step);
      if (WTERMSIG(status) == SIGKILL) remedy = "raise the container's memory limit";
    } else {
      std::snprintf(report.cause, sizeof report.cause, "the driver ended the check while %s", report.step);
    }
    std::snprintf(report.remedy, sizeof report.remedy, "%s", remedy);
  }
  std::signal(SIGCHLD, inherited_handler);
  sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
}

}  // namespace
}  // namespace davit::probe

int main(int argc, char** argv) {
  using namespace davit::probe;
  const auto options = read_options(argc, argv);
  void* shared = mmap(nullptr, sizeof(Report), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) give_up("allocate memory");
  auto& report = *static_cast<Report*>(shared);
  check_in_child(options, report);
  print_report(options, report);
  if (!report.passed || !options.command) return report.passed ? 0 : 1;
  execvp(options.command[0], options.command);
  const int cause = errno;
  std::fprintf(stderr, "davit-probe: cannot run %s: %s\n", options.command[0], std::strerror(cause));
  return cause == ENOENT ? 127 : 126;  // as a shell does
}
