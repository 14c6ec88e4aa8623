#include "inject/runtime_call.h"

#include "testing/scratch.h"

namespace davit {
namespace {

TEST(RuntimeCall, FindsTheCommandBundleAndIdAmongRuncsFlags) {
  const auto call =
      parse_runtime_call({"--root", "create", "--log=/l", "--log-format", "json", "--systemd-cgroup", "create",
                          "--bundle=/first", "-b", "/last", "--pid-file", "/p", "--no-pivot", "id"});
  EXPECT_EQ(call.command, "create");
  EXPECT_EQ(call.bundle, "/last");
  EXPECT_EQ(call.container, "id");
  EXPECT_EQ(call.log_file, "/l");
  EXPECT_TRUE(call.json_log);
}

TEST(RuntimeCall, AContainerOrProgramNamedCreateIsNotTheCommand) {
  EXPECT_EQ(parse_runtime_call({"exec", "create", "create", "--log", "x"}).command, "exec");
}

TEST(RuntimeCall, TheValueOfAnUnknownFlagIsNotTheCommand) {
  const auto call =
      parse_runtime_call({"--platform", "systrap", "--nvproxy", "create", "--user-log", "/l", "-b", "/b", "id"});
  EXPECT_TRUE(call.makes_container());
  EXPECT_EQ(call.container, "id");
  EXPECT_TRUE(parse_runtime_call({"restore", "--image-path", "/i", "id"}).makes_container());
  EXPECT_FALSE(parse_runtime_call({"--debug", "exec", "run", "create"}).makes_container());
}

TEST(RuntimeCall, KnowsCrunsSpellings) {
  const auto call = parse_runtime_call({"--log", "file:/l", "run", "-b/bundle", "id"});
  EXPECT_EQ(call.log_file, "/l");
  EXPECT_EQ(call.bundle, "/bundle");
  EXPECT_EQ(parse_runtime_call({"--log=journald:crun", "run", "id"}).log_file, "");
}

}  // namespace
}  // namespace davit
