#include "sharing/mig_config.h"

#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(MigConfig, TheLastEntryThatMatchesHolds) {
  const auto config =
      parse_mig_file(
          "\xef\xbb\xbfversion: v1\r\n"
          "mig-configs:\r\n"
          "  mine:  # a comment\r\n"
          "  - {devices: all, mig-enabled: false}\r\n"
          "  - {devices: all, device-filter: [0x20B210DE], mig-enabled: true, mig-devices: {1G.10gb: 7}}\r\n"
          "  - {Devices: [1], mig-enabled: true, mig-devices: {}}\r\n",
          "f")
          .at("mine");
  const auto host = example_host();
  const auto rule = [&](int index, uint32_t id, bool capable) {
    return rule_for(config, host, {&host.gpus[index], id, capable});
  };
  EXPECT_EQ(rule(0, 0x233010de, true), &config[0]);
  EXPECT_EQ(rule(0, 0x20b210de, true)->counts, (MigCounts{{"1g.10gb", 7}}));
  EXPECT_EQ(rule(1, 0x20b210de, true), &config[2]);
  EXPECT_EQ(rule(2, 0x220410de, false), nullptr);
}

TEST(MigConfig, FaultsNameTheirPlace) {
  const auto fault = [](const std::string& entry) {
    return error_of([&] { parse_mig_file("version: v1\nmig-configs: {a: [" + entry + "]}", "f"); });
  };
  EXPECT_THAT(fault("{devices: all, mig-enabled: true}"), HasSubstr("f: a[0].mig-devices must be profiles"));
  EXPECT_THAT(fault("{mig-enabled: false}"), HasSubstr("a[0].devices must be all"));
  EXPECT_THAT(fault("{devices: all, mig-enable: false}"),
              HasSubstr(R"(unknown key "mig-enable"; did you mean "mig-enabled")"));
  EXPECT_THAT(fault("{devices: all, mig-enabled: true, mig-devices: {1g.5gb: 1000}}"), HasSubstr("a count up to 64"));
  EXPECT_THAT(fault("{devices: all, mig-enabled: false, device-filter: A100}"), HasSubstr("a PCI id"));
  EXPECT_THAT(error_of([] {
                choose_mig_config({{"mine", {}}}, "yours");
              }),
              HasSubstr("choose from mine, all-disabled"));
}

TEST(MigConfig, StockNamesFollowTheGpusOwnProfiles) {
  const MigProfiles profiles = {{15, "1g.20gb", 1, 4, 2, {}},
                                {20, "1g.10gb+me", 1, 1, 1, {}},
                                {19, "1g.10gb", 1, 7, 1, {}},
                                {14, "2g.20gb", 2, 3, 2, {}},
                                {9, "3g.40gb", 3, 2, 4, {}}};
  const auto counts = [&](const std::string& name) { return counts_for(choose_mig_config({}, name).at(0), profiles); };
  EXPECT_EQ(counts("all-balanced"), (MigCounts{{"1g.10gb", 2}, {"2g.20gb", 1}, {"3g.40gb", 1}}));
  EXPECT_EQ(counts("all-1g.10gb.me"), (MigCounts{{"1g.10gb+me", 1}}));
  EXPECT_EQ(counts("all-1g.20gb"), (MigCounts{{"1g.20gb", 4}}));
  EXPECT_EQ(counts("all-1g.5gb"), std::nullopt);
}

}  // namespace
}  // namespace davit
