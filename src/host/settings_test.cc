#include "host/settings.h"

#include "base/toml.h"
#include "host/nvidia_config.h"
#include "testing/scratch.h"

namespace davit {
namespace {

Settings from(const std::string& text) {
  Settings settings;
  apply_config(parse_toml(text, "f"), "f", settings);
  return settings;
}

std::string fault_in(const std::string& text) {
  return error_of([&] { from(text).checked(); });
}

TEST(Settings, AFileAsPeopleSaveItReadsLikeACleanOne) {
  const auto settings =
      from("\xef\xbb\xbf# mine\r\n[Driver]\r\n  Dev_Root = '/run/x/'\r\n[runtime]\r\nmode = 'Legacy'\r\n");
  EXPECT_EQ(settings.checked().dev_root, "/run/x");
  EXPECT_EQ(settings.mode, "legacy");
}

TEST(Settings, AFaultNamesTheKeyAndTheFix) {
  EXPECT_THAT(fault_in("access.log-only = 'yes'"), HasSubstr("f: access.log-only must be true or false"));
  EXPECT_THAT(fault_in("log-only = true"), HasSubstr("under [access]"));
  EXPECT_THAT(fault_in("driver.root = 'driver'"), HasSubstr("an absolute path"));
  EXPECT_THAT(fault_in("runtime.mode = 'fast'"), HasSubstr("use auto, cdi or legacy"));
}

TEST(Settings, OneBadKeyDoesNotHideTheRuntime) {
  EXPECT_THAT(from("a.b = 1\nruntime.runtimes = ['crun']").runtimes, ElementsAre("crun"));
}

TEST(Settings, NvidiasKeysAreHonouredOrNamed) {
  Settings settings;
  const auto config = parse_toml(R"(
    disable-require = true
    swarm-resource = "A,B"
    [nvidia-container-cli]
    root = "/run/nvidia/driver"
    ldconfig = "@/opt/ldconfig"
    [nvidia-container-runtime]
    debug = "/dev/null"
    modes.legacy.cuda-compat-mode = "disabled"
    [features]
    disable-cuda-compat-lib-hook = false)",
                                 "f");
  for_each_key(config, [&](const auto& key, const Json& value) { apply_nvidia_setting(key, value, "f", settings); });
  EXPECT_FALSE(settings.check_requirements);
  EXPECT_FALSE(settings.forward_compatibility);
  EXPECT_THAT(settings.swarm_variables, ElementsAre("A", "B"));
  EXPECT_EQ(settings.driver_root, "/run/nvidia/driver");
  EXPECT_EQ(settings.log_file, Settings().log_file);
  EXPECT_THAT(settings.notes, ElementsAre(HasSubstr("nvidia-container-cli.ldconfig has no effect")));
}

}  // namespace
}  // namespace davit
