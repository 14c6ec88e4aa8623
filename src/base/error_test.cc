#include "base/error.h"

#include "base/json.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(Errors, ALibrarysExceptionIsPutInPlainWords) {
  const auto shown = [](const std::function<void()>& action) {
    try {
      action();
    } catch (const std::exception& error) {
      return one_line(error);
    }
    return std::string();
  };
  EXPECT_THAT(shown([] { static_cast<void>(Json(1).get<std::string>()); }),
              testing::StartsWith("a value is not of the type"));
  EXPECT_THAT(shown([] { static_cast<void>(Json::object().at("a")); }),
              testing::StartsWith("a document lacks a value"));
  EXPECT_THAT(shown([] { static_cast<void>(Strings().at(1)); }), testing::StartsWith("davit met a value"));
  EXPECT_THAT(shown([] { throw std::bad_alloc(); }), testing::StartsWith("out of memory; free"));
}

}  // namespace
}  // namespace davit
