#include "inject/cdi_registry.h"

#include "inject/cdi_spec.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit {
namespace {

std::string spec_setting(const std::string& value, const std::string& device = "0") {
  return concat("cdiVersion: 0.5.0\nkind: a.com/bb\ncontainerEdits: {env: [COMMON=1]}\ndevices: [{name: ", device,
                ", containerEdits: {env: [V=", value, "]}}]\n");
}

TEST(CdiRegistry, ALaterFolderWinsDeviceByDeviceAndABrokenFileHarmsNoOther) {
  const Scratch tree;
  tree.write("etc/zero.yaml", spec_setting("etc"));
  tree.write("etc/one.yaml", spec_setting("one", "1"));
  tree.write("run/zero.yaml", spec_setting("run"));
  tree.write("run/ignored.yml", spec_setting("yml"));
  tree.write("run/broken.yaml", spec_setting("x") + "containerEdit: {}\n");
  const CdiRegistry registry({tree.path("etc"), tree.path("run"), tree.path("missing")});
  Strings env;
  for (const auto& edits : registry.edits_for({"a.com/bb=0", "a.com/bb=1"}))
    env.push_back(strings_at(edits, {"env"}).at(0));
  EXPECT_THAT(env, ElementsAre("COMMON=1", "V=run", "COMMON=1", "V=one"));
  EXPECT_THAT(registry.problems(), ElementsAre(HasSubstr("did you mean \"containerEdits\"?")));
}

TEST(CdiRegistry, ADeviceThatOneFolderDefinesTwiceIsUnresolvable) {
  const Scratch tree;
  tree.write("a.yaml", spec_setting("a"));
  tree.write("b.yaml", spec_setting("b"));
  EXPECT_THAT(error_of([&] { CdiRegistry({tree.path()}).edits_for({"a.com/bb=0"}); }),
              HasSubstr("define the same a.com/bb devices"));
}

TEST(CdiRegistry, ALaterFolderDoesNotLiftAConflict) {
  const Scratch tree;
  for (const auto* file : {"etc/a.yaml", "etc/b.yaml", "run/c.yaml"}) tree.write(file, spec_setting("x"));
  EXPECT_THAT(error_of([&] {
                CdiRegistry({tree.path("etc"), tree.path("run")}).edits_for({"a.com/bb=0"});
              }),
              HasSubstr("etc/b.yaml define the same"));
}

TEST(CdiRegistry, RejectsWhatEnginesReject) {
  const auto valid =
      Json::parse(R"({"cdiVersion": "0.3.0", "kind": "a.com/bb", "devices": [{"name": "x", "containerEdits": {
    "env": ["A="], "deviceNodes": [{"path": "/d"}], "mounts": [{"hostPath": "/h", "containerPath": "/c"}],
    "hooks": [{"hookName": "prestart", "path": "/p"}]}}]})");
  const std::string edits = "/devices/0/containerEdits";
  const std::tuple<std::string, Json, const char*> cases[] = {
      {"/cdiVersion", "v9.0.0", "(no error)"},
      {"/cdiVersion", "0.3", "needs 0.3.0"},
      {"/kind", "gpu", "has the kind"},
      {"/annotations", {{"a", "b"}}, "needs 0.6.0"},
      {"/devices", Json::array(), "has no devices"},
      {"/devices/1", valid["devices"][0], "twice"},
      {"/kind", "a.com/b", "on which Docker crashes"},
      {"/devices/0/name", "a/b", "has the device name"},
      {"/devices/0/name", "0", "needs 0.5.0"},
      {edits, Json::object(), "has no edits"},
      {edits + "/env/0", "A", "NAME=VALUE"},
      {edits + "/env", Strings(10'001, "A=1"), "passes the limit of 10000 env"},
      {edits + "/deviceNodes/0/path", "", "lacks path"},
      {edits + "/deviceNodes/0/hostPath", "", "(no error)"},
      {edits + "/deviceNodes/0/type", "x", "has the device type"},
      {edits + "/deviceNodes/0/permissions", "rx", "has the permissions"},
      {edits + "/deviceNodes/0/permissions", "none", "(no error)"},
      {edits + "/mounts/0/type", "bind", "needs 0.4.0"},
      {edits + "/hooks/0/hookName", "preStart", "has the hookName"},
      {edits + "/additionalGids/0", 44, "needs 0.7.0"},
      {edits + "/netDevices/0", {{"hostInterfaceName", "a"}, {"name", "b"}}, "needs 1.1.0"}};
  for (const auto& [place, value, expected] : cases) {
    auto spec = valid;
    spec[Json::json_pointer(place)] = value;
    EXPECT_THAT(error_of([&] { parse_cdi_spec(to_text(spec), "spec.json"); }), HasSubstr(expected)) << place;
  }
}

TEST(CdiRegistry, AcceptsDavitsOwnSpecEvenIfAUuidIsNoName) {
  auto host = example_host();
  host.gpus[0].uuid = "GPU-abc/1/0";
  const auto spec = parse_cdi_spec(to_text(make_cdi_spec(host, {}, {})), "davit.json");
  EXPECT_EQ(spec["devices"][0]["name"], "0");
  EXPECT_EQ(spec["devices"][1]["name"], "1:0");
}

}  // namespace
}  // namespace davit
