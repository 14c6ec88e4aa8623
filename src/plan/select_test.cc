#include "plan/select.h"

#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

Strings indices(const Host& host, const Strings& names) {
  Strings result;
  for (const auto& device : select_devices(host, names)) result.push_back(device.index());
  return result;
}

TEST(Select, EveryWayToNameADevice) {
  const auto host = example_host();
  EXPECT_THAT(indices(host, {"2", "GPU-abc2-00ff", "gpu-ABC2", "00000000:2B:00.0", "gpu2"}), ElementsAre("2"));
  EXPECT_THAT(indices(host, {"1:1", "MIG-def1", "MIG-GPU-abc1-00ff/2/0", "mig1:1"}), ElementsAre("1:1"));
  EXPECT_THAT(indices(host, {"all"}), ElementsAre("0", "1:0", "1:1", "2"));
}

TEST(Select, ARefusalSaysWhatThereIs) {
  const auto refusal = [](const char* name) { return error_of([&] { indices(example_host(), {name}); }); };
  EXPECT_EQ(refusal("3"), "GPU 3 was requested, but this host has 3 GPUs (0-2); see them with: davit gpus");
  EXPECT_THAT(refusal("1:2"), HasSubstr("GPU 1 has 2 MIG devices"));
  EXPECT_THAT(refusal("GPU-abc"), HasSubstr("names no single device"));
  for (const auto* name : {"-1", "0 1", "0:", "GPU-", "99999999999999999999"})
    EXPECT_NE(refusal(name), "(no error)") << name;
}

}  // namespace
}  // namespace davit
