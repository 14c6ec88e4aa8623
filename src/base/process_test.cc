#include "base/process.h"

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include <csignal>

#include "testing/scratch.h"

namespace davit {
namespace {

using namespace std::chrono_literals;

TEST(Subprocess, ItsStatusAndOutputAreReported) {
  const auto outcome = run({"/bin/sh", "-c", "echo out; echo err >&2; cat; exit 3"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_EQ(outcome.output, "out\nerr\n");
  EXPECT_EQ(run({"/bin/sh", "-c", "kill $$"}).status, 128 + SIGTERM);
  EXPECT_EQ(run({"/bin/sleep", "60"}, 10ms).status, -1);
  EXPECT_EQ(run({"/no/such"}).output, "cannot run /no/such: No such file or directory\n");
}

TEST(Subprocess, AWaitThatTimesOutLeavesItRunning) {
  Subprocess process(Strings{"/bin/sleep", "60"}, {}, {});
  EXPECT_EQ(process.wait(10ms), std::nullopt);
  ::kill(process.pid(), SIGKILL);
  EXPECT_EQ(process.wait(), 128 + SIGKILL);
}

// A tracer keeps a killed process from its parent, as a driver that hangs does.
TEST(Subprocess, OneThatOutlivesSigkillIsReapedLater) {
  Child stuck("the stuck process", [] {
    ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    ::dprintf(STDOUT_FILENO, "%d\n", ::getpid());
    ::pause();
  });
  const int pid = parse_number(stuck.read_line(60s).value()).value();
  Child tracer("its tracer", [&] {
    if (::ptrace(PTRACE_SEIZE, pid, nullptr, nullptr) == 0 && ::write(STDOUT_FILENO, "\n", 1) == 1) ::pause();
  });
  if (!tracer.read_line(60s)) GTEST_SKIP() << "this machine does not allow ptrace";
  EXPECT_EQ(stuck.finish(0ms), -1);
  tracer.finish(0ms);
  EXPECT_TRUE(exists(concat("/proc/", pid)));
  for (int tries = 0; tries < 1000 && exists(concat("/proc/", pid)); ++tries) run({"/bin/true"});
  EXPECT_FALSE(exists(concat("/proc/", pid)));
}

}  // namespace
}  // namespace davit
