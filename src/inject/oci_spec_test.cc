#include "inject/oci_spec.h"

#include "inject/container_edits.h"
#include "plan/plan.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

const Json kSpec = Json::parse(R"({"future": {"big": 18446744073709551615},
  "process": {"env": ["A=1"], "user": {"uid": 7, "additionalGids": [5]}},
  "mounts": [{"destination": "/z/deep/er", "future": 1}, {"destination": "/a"}],
  "hooks": {"createContainer": [{"path": "/theirs"}]},
  "linux": {"devices": [{"path": "/dev/fuse"}], "resources": {"devices": [{"allow": false, "access": "rwm"}]}}})");

Json edited(Json spec, const Strings& devices) {
  Request request;
  request.devices = devices;
  remove_own_edits(spec);
  apply_own_edits(spec, container_edits(plan(example_host(), request), GroupAccess::kJoinGroup, {}), false);
  return spec;
}

TEST(OciSpec, EditsOnlyAddAndCanBeTakenBack) {
  auto spec = edited(kSpec, {"0"});
  for (const auto& change : Json::diff(kSpec, spec)) EXPECT_EQ(change["op"], "add") << change;
  EXPECT_EQ(spec["process"]["user"]["additionalGids"], Json({5, 44}));
  EXPECT_TRUE(remove_own_edits(spec));
  EXPECT_EQ(spec, kSpec);
}

TEST(OciSpec, ApplyingAgainEqualsApplyingOnce) {
  EXPECT_EQ(edited(edited(kSpec, {"0"}), {"0"}), edited(kSpec, {"0"}));
  EXPECT_EQ(edited(edited(kSpec, {"all"}), {"2"}), edited(kSpec, {"2"}));
}

TEST(OciSpec, AMountGoesAheadOfThoseInsideItAndAHookNeverInheritsTheImagesEnvironment) {
  auto spec = kSpec;
  const auto edits = Json::parse(R"({"mounts": [{"hostPath": "/h", "containerPath": "/z/deep"}],
    "hooks": [{"hookName": "createContainer", "path": "/vendor"}]})");
  apply_container_edits(spec, edits);
  apply_container_edits(spec, edits);
  EXPECT_EQ(spec["mounts"].size(), 3U);
  EXPECT_EQ(spec["mounts"][0]["destination"], "/z/deep");
  EXPECT_EQ(spec["hooks"]["createContainer"].size(), 2U);
  EXPECT_FALSE(spec["hooks"]["createContainer"][1]["env"].empty());
}

TEST(OciSpec, APodCannotChooseItsNamespaceUnderCriO) {
  auto spec = kSpec;
  spec["linux"]["cgroupsPath"] = "kubepods-pod1.slice:crio:1234";
  EXPECT_TRUE(describe_container(spec).pod);
  spec["annotations"] = {{"io.kubernetes.pod.namespace", "team"},
                         {"io.kubernetes.cri.container-type", "container"},
                         {"io.kubernetes.cri.sandbox-namespace", "exempt"}};
  EXPECT_EQ(describe_container(spec).pod.value().name_space, "team");
}

TEST(OciSpec, AnImageCannotPassForAPodUnderPodman) {
  auto spec = kSpec;
  spec["annotations"] = {{"io.kubernetes.pod.uid", "u"}, {"io.kubernetes.container.name", "c"}};
  EXPECT_EQ(describe_container(spec).pod.value().container, "c");
  spec["linux"]["cgroupsPath"] = "machine.slice:libpod:1234";
  EXPECT_FALSE(describe_container(spec).pod);
}

TEST(OciSpec, OnlyADeviceThatMayBeUsedGetsARule) {
  auto spec = Json::object();
  apply_container_edits(spec, Json::parse(R"({"deviceNodes": [{"path": "/dev/null", "permissions": "r"},
    {"path": "/dev/zero", "permissions": "none"}, {"path": "/dev/u", "type": "u", "major": 9}]})"));
  EXPECT_EQ(spec["linux"]["devices"].size(), 3U);
  EXPECT_EQ(to_text(spec["linux"]["resources"]["devices"]),
            R"([{"allow":true,"type":"c","major":1,"minor":3,"access":"r"}])");
}

TEST(OciSpec, ADeviceMustBeOfTheKindThatItsSpecStates) {
  for (const auto* edits :
       {R"({"deviceNodes": [{"path": "/"}]})", R"({"deviceNodes": [{"path": "/dev/null", "type": "b"}]})"}) {
    auto spec = kSpec;
    EXPECT_THAT(error_of([&] { apply_container_edits(spec, Json::parse(edits)); }), HasSubstr("another kind of file"));
  }
}

}  // namespace
}  // namespace davit
