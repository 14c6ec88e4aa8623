#include "k8s/quantity.h"

#include "testing/scratch.h"

namespace davit::k8s {
namespace {

TEST(Quantity, ReadsEverySuffixAndExponent) {
  const std::pair<const char*, int64_t> cases[] = {{"0", 0},
                                                   {"007", 7},
                                                   {"+2", 2},
                                                   {"-2", -2},
                                                   {"2.", 2},
                                                   {" 2 ", 2},
                                                   {"2000000000n", 2},
                                                   {"2000000u", 2},
                                                   {"2000m", 2},
                                                   {"1k", 1000},
                                                   {"8.2k", 8200},
                                                   {".5M", 500'000},
                                                   {"1G", 1'000'000'000},
                                                   {"1T", 1'000'000'000'000},
                                                   {"1P", 1'000'000'000'000'000},
                                                   {"1E", 1'000'000'000'000'000'000},
                                                   {"1Ki", 1024},
                                                   {"1Mi", 1 << 20},
                                                   {"1.5Gi", 3 << 29},
                                                   {"1Ti", 1LL << 40},
                                                   {"1Pi", 1LL << 50},
                                                   {"7Ei", 7LL << 60},
                                                   {"12e3", 12'000},
                                                   {"12E+3", 12'000},
                                                   {"1200e-2", 12},
                                                   {"0e999999999", 0},
                                                   {"9007199254740993", (1LL << 53) + 1}};
  for (const auto& [text, value] : cases) EXPECT_EQ(Quantity::parse(text), Quantity(value)) << text;
}

TEST(Quantity, RoundsAwayFromZeroAndSaturates) {
  const std::pair<const char*, int64_t> cases[] = {{"1m", 1},
                                                   {"-1500m", -2},
                                                   {"0.1Gi", 107'374'183},
                                                   {"1e-999999999", 1},
                                                   {"8Ei", INT64_MAX},
                                                   {"1e999999999", INT64_MAX},
                                                   {"-99999999999999999999999999999999999999999", -INT64_MAX}};
  for (const auto& [text, value] : cases) EXPECT_EQ(Quantity::parse(text).value_or(Quantity()).value(), value) << text;
  EXPECT_EQ(Quantity::parse("0.0000000001"), Quantity::parse("1n"));
  EXPECT_FALSE(Quantity::parse("1001m").value_or(Quantity()).is_whole());
}

TEST(Quantity, RefusesOtherText) {
  for (const auto* text : {"", "-", ".", "k", "1K", "1ki", "1GB", "1 Gi", "1.2.3", "1e", "1e1.5", "1e+-1", "1e3Mi",
                           "--1", "0x10", "inf"}) {
    EXPECT_EQ(Quantity::parse(text), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace davit::k8s
