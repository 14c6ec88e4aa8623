#include "host/cgroups.h"

#include "testing/scratch.h"

namespace davit {
namespace {

TEST(Cgroups, NameTheContainerOfEachEngineAndDriver) {
  const std::string id(64, 'a');
  const std::string inner(64, 'b');
  const std::string slice = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod0a1b_2c.slice/";
  const std::pair<std::string, const char*> cases[] = {
      {concat("12:pids:/docker/", id, "\n1:name=systemd:/docker/", id, "\n0::/\n"), "docker"},
      {concat("0::/system.slice/docker-", id, ".scope"), "docker"},
      {concat("0::/machine.slice/libpod-", id, ".scope/container"), "podman"},
      {concat("3:cpu,cpuacct:/libpod_parent/libpod-", id), "podman"},
      {concat("0::/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-", id, ".scope"), "podman"},
      {concat("0::", slice, "cri-containerd-", id, ".scope"), "containerd"},
      {concat("4:memory:/system.slice/containerd.service/kubepods-pod0a1b.slice:cri-containerd:", id), "containerd"},
      {concat("0::", slice, "crio-", id, ".scope/container"), "cri-o"},
      {concat("4:memory:/kubepods/besteffort/pod0a1b-2c/crio-", id), "cri-o"},
      {concat("0::/../../pod0a1b-2c/", id), "unknown"}};
  for (const auto& [cgroups, engine] : cases)
    EXPECT_THAT(containers_in(cgroups), ElementsAre(CgroupContainer{engine, id})) << cgroups;
  EXPECT_THAT(containers_in("0::/user.slice/user-1000.slice/session-3.scope"), IsEmpty());
  EXPECT_THAT(containers_in(concat("0::/machine.slice/libpod-conmon-", id, ".scope")), IsEmpty());
  EXPECT_THAT(containers_in(concat("0::/docker/", id, "/kubepods.slice/cri-containerd-", inner, ".scope\n")),
              ElementsAre(CgroupContainer{"docker", id}, CgroupContainer{"containerd", inner}));
}

}  // namespace
}  // namespace davit
