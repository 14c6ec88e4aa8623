#include "engines/nvidia_config_edit.h"

#include "base/toml.h"
#include "host/nvidia_config.h"
#include "testing/scratch.h"

namespace davit {
namespace {

std::string stock_with(const Strings& sets) { return edit_nvidia_config(stock_nvidia_config(), "c.toml", sets, ":,"); }

TEST(NvidiaConfigEdit, ACommentedKeyIsSetInItsPlaceAndTheOthersStay) {
  const auto text = stock_with({"nvidia-container-cli.no-cgroups,nvidia-container-runtime.debug=/log"});
  EXPECT_THAT(text, HasSubstr("\nno-cgroups = true\n#path"));
  EXPECT_THAT(text, HasSubstr("[nvidia-container-runtime]\ndebug = \"/log\"\n"));
  EXPECT_THAT(text, HasSubstr("[nvidia-container-cli]\n#debug = "));
  EXPECT_THAT(text, HasSubstr("\n#swarm-resource = "));
}

TEST(NvidiaConfigEdit, ACommaStartsAnotherAssignmentOnlyBeforeAKey) {
  const auto config = parse_toml(
      stock_with(
          {"supported-driver-capabilities=compute,utility,nvidia-container-runtime.runtimes=a,b:c,disable-require"}),
      "c");
  EXPECT_EQ(config["supported-driver-capabilities"], "compute,utility");
  EXPECT_THAT(strings_at(config, {"nvidia-container-runtime", "runtimes"}), ElementsAre("a", "b", "c"));
  EXPECT_EQ(config["disable-require"], true);
  EXPECT_THAT(error_of([] { stock_with({"disable-require=true,swarm-resourse=A"}); }), HasSubstr("is not a key"));
  EXPECT_THAT(stock_with({"features.allow-ldconfig-from-container", "features.allow-ldconfig-from-container=nil"}),
              testing::Not(HasSubstr("allow-ldconfig")));
}

TEST(NvidiaConfigEdit, TheStockFileChangesNoDefaultAndDrawsNoNote) {
  Settings settings;
  for_each_key(parse_toml(stock_nvidia_config(), "c"),
               [&](const std::string& key, const Json& value) { apply_nvidia_setting(key, value, "c", settings); });
  const Settings plain;
  EXPECT_THAT(settings.notes, testing::IsEmpty());
  EXPECT_EQ(
      std::tie(settings.runtimes, settings.mode, settings.spec_dirs, settings.forward_compatibility, settings.csv_dir),
      std::tie(plain.runtimes, plain.mode, plain.spec_dirs, plain.forward_compatibility, plain.csv_dir));
}

}  // namespace
}  // namespace davit
