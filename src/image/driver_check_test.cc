#include "image/driver_check.h"

#include "testing/scratch.h"

namespace davit {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Findings check_one_pod(
    const std::string& version, const std::string& image, const Json& env = {}, unsigned sm = 80,
    const DriverCheck::Reader& read = [](auto&) { return std::optional<Image>(); }) {
  DriverCheck check(version);
  check.add_node(
      {k8s::Node::parse({{"metadata", {{"name", "a"}}}}), Target{"550.163.01", "12.4", "", sm, {}, "amd64", ""}});
  for (const auto* node : {"a", "elsewhere"}) {
    Json pod = {{"metadata", {{"namespace", "ml"}, {"name", "train"}}}, {"spec", {{"nodeName", node}}}};
    pod["spec"]["containers"] = {
        {{"name", "main"}, {"image", image}, {"env", env}, {"resources", {{"limits", {{"nvidia.com/gpu", "1"}}}}}},
        {{"name", "logs"}, {"image", "cuda:13.0"}, {"resources", {{"limits", {{"nvidia.com/mlnxnics", "1"}}}}}}};
    pod["status"]["containerStatuses"] = Json::array({{{"name", "main"}, {"imageID", "a/app@sha256:01"}}});
    check.add_pod(pod);
  }
  EXPECT_EQ(check.containers(), 1);
  return check.findings(read);
}

Strings finding_ids(const Findings& findings) {
  Strings ids;
  for (const auto& finding : findings) ids.push_back(finding.id);
  return ids;
}

TEST(DriverCheck, ReadsCudaFromNames) {
  EXPECT_EQ(cuda_in_name("registry.example:5000/nvidia/cuda:12.4.1-base-ubuntu22.04"), "12.4");
  EXPECT_EQ(cuda_in_name("pytorch/pytorch:2.3.0-CUDA11.8-cudnn8-runtime@sha256:00"), "11.8");
  EXPECT_EQ(cuda_in_name("app:v1-cu128"), "12.8");
  EXPECT_EQ(cuda_in_name("app:cuda-12"), "12.0");
  for (const auto* name : {"pytorch:24.05-py3", "cuda", "cuda:latest", "cuda12/app:12.4", "app:cuda124", ""}) {
    EXPECT_EQ(cuda_in_name(name), "") << name;
  }
}

TEST(DriverCheck, NamesTheContainersThatBreak) {
  const auto findings = check_one_pod("470.256.02", "cuda:12.4.1");
  ASSERT_THAT(finding_ids(findings), ElementsAre("driver-too-old"));
  EXPECT_THAT(findings[0].evidence, ElementsAre("ml/train, container main, on a", HasSubstr("judged by its name")));
  EXPECT_THAT(finding_ids(check_one_pod("535", "cuda:12.4.1")), ElementsAre("minor-version-compatibility"));
  const Json pinned = Json::array({{{"name", "NVIDIA_REQUIRE_DRIVER"}, {"value", "driver<560"}}});
  EXPECT_THAT(finding_ids(check_one_pod("570", "app:1", pinned)), ElementsAre("requirement-unmet"));
  EXPECT_THAT(finding_ids(check_one_pod("590", "cuda:12.4", {}, 70)),
              ElementsAre("driver-lacks-gpu", "judged-by-name"));
}

TEST(DriverCheck, SaysWhatItCouldNotJudge) {
  EXPECT_THAT(finding_ids(check_one_pod("570", "app:1")), ElementsAre("not-judged"));
  const auto findings =
      check_one_pod("570", "app:1", {}, 80, [](auto&) -> std::optional<Image> { throw Error("no login"); });
  EXPECT_THAT(findings.at(0).message, HasSubstr("cannot be read (no login)"));
  EXPECT_THAT(finding_ids(check_one_pod("570", "cuda:13.0")), ElementsAre("not-judged"));
  EXPECT_THROW(DriverCheck("12.4"), BadInput);
}

TEST(DriverCheck, ReadsTheImageThatRuns) {
  std::string digest;
  check_one_pod("570", "app:1", {}, 80, [&](const DriverCheck::Source& source) {
    digest = source.digest;
    return std::optional<Image>();
  });
  EXPECT_EQ(digest, "sha256:01");
}

TEST(DriverCheck, BelievesAnImageOverItsName) {
  const auto read = [](auto&) {
    Image image;
    image.env["CUDA_VERSION"] = "11.4.3";
    return std::optional(std::move(image));
  };
  EXPECT_THAT(finding_ids(check_one_pod("470.256.02", "cuda:12.4.1", {}, 80, read)), ElementsAre());
}

}  // namespace
}  // namespace davit
