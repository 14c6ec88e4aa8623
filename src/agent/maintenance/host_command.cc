#include "agent/maintenance/host_command.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/process.h"

namespace davit {
namespace {

std::string last_words(const Fd& output) {
  std::string text(300, '\0');
  const auto start = std::max<off_t>(output.status().st_size - static_cast<off_t>(text.size()), 0);
  text.resize(std::max<ssize_t>(::pread(output.get(), text.data(), text.size(), start), 0));
  text = printable(join(split(text, "\r\n"), " / "));
  return text.empty() ? "" : concat(": ", start > 0 ? "..." : "", text);
}

}  // namespace

std::string run_on_host(Strings argv, Strings env, std::chrono::seconds timeout, const std::stop_token& stop) {
  const auto program = find_program(argv.at(0));
  if (!program) return concat("cannot run, as the host has no ", quote(argv[0]));
  argv[0] = *program;
  env.insert(env.end(), {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root"});
  const Fd output(::memfd_create("output", MFD_CLOEXEC));
  if (!output) throw os_error("start a process for", *program);
  // A package manager that is killed halfway leaves the host broken, so the command outlives a crash of the agent.
  Subprocess process(argv, env, {.output = output.get(), .errors = output.get(), .outlives_parent = true}, [] {
    ::setsid();
    enter_host_namespaces({"net", "uts", "ipc", "mnt"});
  });
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  do {
    if (const auto status = process.wait(std::chrono::milliseconds(50)))
      return *status == 0 ? "" : concat("ended with status ", *status, last_words(output));
  } while (!stop.stop_requested() && std::chrono::steady_clock::now() < deadline);
  for (const int signal : {SIGTERM, SIGKILL}) {
    ::kill(-process.pid(), signal);
    if (process.wait(std::chrono::seconds(10))) break;
  }
  return concat("did not end in ", timeout.count(), " s", last_words(output));
}

}  // namespace davit
