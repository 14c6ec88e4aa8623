#include "base/state_file.h"

#include "testing/scratch.h"

namespace davit {
namespace {

TEST(StateFile, OneThatIsDamagedReadsAsNoneAndIsReplaced) {
  const Scratch scratch;
  const auto deep = concat(R"({"format":1,"a":)", std::string(9999, '['), std::string(9999, ']'), "}");
  for (const auto& text :
       Strings{"", "\xff\xfe", R"({"format":1)", "[1]", R"({"format":"1"})", R"({"format":1,"a":[]})", deep}) {
    const auto path = scratch.write("state", text);
    const StateFile<std::map<std::string, int>> file(path, 1);
    EXPECT_EQ(file.read(), std::nullopt);
    file.write({{"a", 2}});
    EXPECT_THAT(file.read().value(), ElementsAre(std::pair<const std::string, int>("a", 2)));
  }
  EXPECT_THAT(list_folder(scratch.path()), ElementsAre("state"));
}

TEST(StateFile, OneOfALaterFormatIsKept) {
  const Scratch scratch;
  const auto path = scratch.write("state", R"({"format":2})");
  const StateFile<std::map<std::string, int>> file(path, 1);
  EXPECT_TRUE(file.is_later());
  EXPECT_EQ(file.read(), std::nullopt);
  file.write({});
  EXPECT_EQ(scratch.read("state.format-2"), R"({"format":2})");
}

}  // namespace
}  // namespace davit
