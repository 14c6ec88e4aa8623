#include "plan/requirements.h"

#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

bool holds_on_a100(const std::string& expression) {
  return holds({"R", expression}, {"12.2", "535.104.05", "8.0", 14});
}

Strings check(const std::string& expression, const Strings& devices, const std::optional<CompatDriver>& compat = {}) {
  const auto host = example_host();
  return check_requirements({{"R", expression}}, host.driver, select_devices(host, devices), compat);
}

TEST(Requirements, SpaceIsOrAndCommaIsAnd) {
  for (const auto* expression : {"", "cuda>=12.2", "CUDA=12.2.0", "cuda<12.10", "arch!=7.5", "brand=NVIDIA",
                                 "brand=unknown", "cuda>=13 brand=nvidia,driver>=535,driver<536"}) {
    EXPECT_TRUE(holds_on_a100(expression)) << expression;
  }
  for (const auto* expression : {"cuda>12.2", "arch<=7.5", "brand!=nvidia", "cuda>=13 brand=tesla,driver>=535"}) {
    EXPECT_FALSE(holds_on_a100(expression)) << expression;
  }
}

TEST(Requirements, AnInvalidExpressionIsNamed) {
  for (const auto* expression : {"cuda", "cuda >= 12", "cuda==12", "cudnn>=8", "cuda>=x", "brand>tesla"}) {
    EXPECT_THAT(error_of([&] { holds_on_a100(expression); }), HasSubstr("R: invalid expression")) << expression;
  }
}

TEST(Requirements, MustHoldForEverySelectedGpu) {
  EXPECT_THAT(check("arch>=8.6", {"2"}), IsEmpty());
  EXPECT_THAT(check("arch>=9,brand=tesla", {}), IsEmpty());
  EXPECT_THAT(error_of([] { check("arch>=8.6", {"2", "0"}); }), HasSubstr("unsatisfied condition: arch>=8.6"));
}

TEST(Requirements, CompatibilityTurnsARefusalIntoAWarning) {
  EXPECT_THAT(check("cuda>=12.9", {"0"}), ElementsAre(HasSubstr("minor-version compatibility")));
  EXPECT_THROW(check("cuda>=12.9,driver>=575", {"0"}), Error);
  EXPECT_THROW(check("cuda>=13.0", {"0"}), Error);
  EXPECT_THAT(check("cuda>=13.0", {"0"}, CompatDriver{"", "580.65.06", "13.0", {}, {}}),
              ElementsAre(HasSubstr("forward-compatibility driver 580.65.06")));
}

}  // namespace
}  // namespace davit
