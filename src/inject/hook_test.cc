#include "inject/hook.h"

#include "plan/plan.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(Hook, ItsArgumentsCarryTheEditsWhole) {
  auto host = example_host();
  host.gpus[0].uuid.clear();
  host.gpus[0].brand.reset();
  host.gpus[1].mig_instances = "1/0+2/0";
  host.driver.files.push_back({DriverFile::Kind::kData, "graphics", "x", "/odd, ::name", {"/etc/x", "/etc/y"}});
  host.driver.fixed_links = {{"/usr/bin/x", "../y"}};
  host.driver.fixed_files = {{FixedFile::Role::kMps, "/tmp/nvidia-mps", "/host/tmp/nvidia-mps", false}};
  const auto edits = plan(host, {}).root;
  RootEdits read;
  dispatch({"hook", "", hook_flags(),
            [&](const Arguments& arguments) {
              read = read_hook_arguments(arguments);
              return 0;
            }},
           hook_arguments(edits));
  std::stable_partition(read.libraries.begin(), read.libraries.end(),
                        [](const auto& file) { return is_32_bit(file.abi); });
  auto expected = edits;
  std::stable_partition(expected.libraries.begin(), expected.libraries.end(),
                        [](const auto& file) { return is_32_bit(file.abi); });
  for (auto* libraries : {&read.libraries, &expected.libraries}) {
    for (auto& file : *libraries) file.abi = is_32_bit(file.abi) ? Abi::kI386 : file.abi;
  }
  EXPECT_TRUE(read == expected);
}

}  // namespace
}  // namespace davit
