#include "inject/wrapper.h"

#include "testing/scratch.h"

namespace davit {
namespace {

TEST(Wrapper, ABrokenConfigIsNamedAndLeftAsItWas) {
  const Scratch bundle;
  bundle.write("config.json", "{\"process\": ");
  EXPECT_THAT(error_of([&] {
                edit_bundle({.command = "run", .bundle = bundle.path(), .config = {}, .container = "a", .log_file = {}},
                            "runc", Handler::kNvidia, {}, {});
              }),
              HasSubstr("config.json:1:13"));
  EXPECT_EQ(bundle.read("config.json"), "{\"process\": ");
}

}  // namespace
}  // namespace davit
