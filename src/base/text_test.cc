#include "base/text.h"

#include "base/path.h"
#include "base/version.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(Text, SplitTrimsAndDropsEmptyPieces) { EXPECT_THAT(split(" a, b\t,,c\r\n", ","), ElementsAre("a", "b", "c")); }

TEST(Text, ControlCharactersCannotReachATerminalOrForgeALogLine) {
  EXPECT_EQ(printable("a\nb\x1b[2J\xc2\x9b é"), R"(a\x0ab\x1b[2J\x9b é)");
  EXPECT_EQ(printable("a\xff\x9b"), "a\uFFFD\uFFFD");
  for (const char last : {'\xaa', '\xae'})
    EXPECT_THAT(printable(concat("\xe2\x80", last)), testing::StartsWith("\\u202"));
  EXPECT_EQ(printable("\U0001F600 \u05D0"), "\U0001F600 \u05D0");
}

TEST(Text, SuggestsOnlyNearMisses) {
  EXPECT_EQ(suggest("refesh", {"plan", "refresh"}), "did you mean \"refresh\"?");
  EXPECT_EQ(suggest("zebra", {"plan", "refresh"}), "");
}

TEST(Path, NormalizingCannotClimbAboveTheRoot) {
  EXPECT_EQ(normalized("/../a//b/./../c/"), "/a/c");
  EXPECT_EQ(normalized(".."), "/");
}

TEST(Path, WithinGoesByWholeNames) {
  EXPECT_TRUE(is_within("/dev/dri", "/dev"));
  EXPECT_FALSE(is_within("/devices", "/dev"));
}

TEST(Version, ComparesNumbersAndPadsWithZeros) {
  EXPECT_LT(Version::parse("12.9"), Version::parse("12.10"));
  EXPECT_EQ(Version::parse("535.0"), Version::parse("535"));
  for (const auto* text : {"", "1.", "1..2", "-1", "1.x", "99999999999"}) EXPECT_FALSE(Version::parse(text)) << text;
}

}  // namespace
}  // namespace davit
