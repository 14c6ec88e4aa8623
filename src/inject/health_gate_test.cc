#include "inject/health_gate.h"

#include "plan/plan.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

struct HealthGate : testing::Test {
  void take_out(int index, const std::string& signal, Action action = Action::kReboot) {
    const auto& uuid = host.gpus.at(index).uuid;
    health.verdicts.push_back({uuid, uuid, signal, action, "its cause", "its next step"});
  }
  /// The indices that a start gets, or its refusal.
  std::string start(const Strings& names, bool allow_unhealthy = false) {
    Request request;
    request.devices = names;
    request.allow_unhealthy = allow_unhealthy;
    try {
      const auto screened = screen_host(host, health, request);
      const auto edits = plan(screened, request);
      warnings = join(edits.warnings, "\n");
      Strings indices;
      for (const auto& granted : edits.granted) indices.push_back(cut(granted, " ").first);
      return join(indices, " ");
    } catch (const Error& error) {
      return one_line(error);
    }
  }

  Host host = example_host();
  HealthReport health;
  std::string warnings;
};

TEST_F(HealthGate, RefusesWhatIsNamedAndLeavesItOutOfAll) {
  const auto before = start({"all"});
  take_out(0, "xid-48", Action::kReset);
  EXPECT_THAT(start({"0"}), AllOf(HasSubstr("needs-reset"), HasSubstr("its cause"), HasSubstr("its next step")));
  EXPECT_EQ("0 " + start({"all"}), before);
  EXPECT_THAT(warnings, HasSubstr("GPU 0 is left out: its cause"));
  EXPECT_EQ(start({"0"}, true), "0");
  for (size_t i = 1; i < host.gpus.size(); ++i) take_out(static_cast<int>(i), "gpu-lost");
  EXPECT_THAT(start({"all"}), HasSubstr("no GPU is left for all"));
}

TEST_F(HealthGate, OnlyWarnsOfWhatProvesNoFault) {
  for (const auto* signal : {"nvml-hang", "nvml-error", "fabric-not-ready"}) take_out(0, signal);
  take_out(0, "xid-109", Action::kDegraded);
  EXPECT_EQ(start({"0"}), "0");
  EXPECT_THAT(warnings, HasSubstr("is given, though it is needs-reboot"));

  health = {};
  host.gpus[0].problem = "NVML did not answer";
  EXPECT_THAT(start({"0"}), HasSubstr("cannot be used"));
  host.gpus[0].nvml_failed = true;
  EXPECT_EQ(start({"0"}), "0");
  EXPECT_THAT(warnings, HasSubstr("its health is unknown: NVML did not answer"));
}

TEST(HealthOverride, CountsOnlyOutsideAPod) {
  Container container;
  EXPECT_FALSE(allows_unhealthy(container));
  container.env["DAVIT_ALLOW_UNHEALTHY"] = "1";
  EXPECT_TRUE(allows_unhealthy(container));
  container.pod.emplace();
  EXPECT_FALSE(allows_unhealthy(container));
}

}  // namespace
}  // namespace davit
