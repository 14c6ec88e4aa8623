#include "host/capabilities.h"

namespace davit {
namespace {

TEST(Capabilities, GraphicsAloneGetsTheLibraryThatPresentsFrames) {
  const auto group = group_of_library("libnvidia-present");
  EXPECT_TRUE(wants_group(kGraphics, group));
  EXPECT_FALSE(wants_group(kUtility, group));
}

}  // namespace
}  // namespace davit
