#include "k8s/checkpoint.h"

#include "testing/scratch.h"

namespace davit {
namespace {

TEST(Checkpoint, TakesOnlyThisContainersNvidiaDevices) {
  const Scratch tree;
  // AllocResp holds the variable NVIDIA_GDS=enabled.
  const auto path = tree.write("checkpoint", R"({"Data": {"PodDeviceEntries": [
    {"PodUID": "p", "ContainerName": "c", "ResourceName": "nvidia.com/gpu",
     "DeviceIDs": {"0": ["GPU-a::0", "GPU-a::1"], "1": ["GPU-b"]}, "AllocResp": "ChUKCk5WSURJQV9HRFMSB2VuYWJsZWQ="},
    {"PodUID": "p", "ContainerName": "c", "ResourceName": "example.com/card", "DeviceIDs": {"0": ["0"]}},
    {"PodUID": "p", "ContainerName": "other", "ResourceName": "nvidia.com/gpu", "DeviceIDs": {"0": ["GPU-c"]}}]}})");
  auto allocation = read_container_devices(path, "p", "c");
  EXPECT_THAT(allocation.devices, ElementsAre("GPU-a", "GPU-b"));
  EXPECT_EQ(allocation.env["NVIDIA_GDS"], "enabled");
  EXPECT_THAT(read_container_devices(tree.path("none"), "p", "c").devices, IsEmpty());
}

}  // namespace
}  // namespace davit
