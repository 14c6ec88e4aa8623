#include "kubelet/allocation_reader.h"

#include <fcntl.h>
#include <grpcpp/grpcpp.h>

#include <atomic>

#include "base/json.h"
#include "kubelet/channel.h"
#include "pod_resources.grpc.pb.h"
#include "testing/scratch.h"

namespace davit {
namespace {

/// A kubelet that lists one pod, which holds one device.
struct PodLister : testing::Test, v1::PodResourcesLister::Service {
  PodLister() {
    start_grpc();
    make_folders(scratch.path("pod-resources"));
    server =
        grpc::ServerBuilder()
            .AddListeningPort("unix:" + scratch.path("pod-resources/kubelet.sock"), grpc::InsecureServerCredentials())
            .RegisterService(this)
            .BuildAndStart();
    record({"listed"});
  }

  grpc::Status List(grpc::ServerContext*, const v1::ListRequest*, v1::ListResponse* response) override {
    if (refusals-- > 0) return {grpc::StatusCode::RESOURCE_EXHAUSTED, "slow down"};
    auto* pod = response->add_pods();
    pod->set_name_space("ml");
    pod->set_name("p");
    auto* devices = pod->add_containers()->add_devices();
    devices->set_resource("nvidia.com/gpu");
    devices->add_ids(std::string(id_bytes, 'x'));
    return grpc::Status::OK;
  }

  /// Each pod has an init container, with a device that is named as its uid.
  void record(const Strings& uids) {
    Json checkpoint;
    for (const auto& uid : uids) {
      checkpoint["Data"]["PodDeviceEntries"].push_back({{"PodUID", uid},
                                                        {"ContainerName", "init"},
                                                        {"ResourceName", "nvidia.com/gpu"},
                                                        {"DeviceIDs", {{"0", Strings{uid}}}}});
    }
    const auto path = scratch.write("plugins/kubelet_internal_checkpoint", to_text(checkpoint));
    const timespec long_ago[2] = {{1, 0}, {1, 0}};
    ::utimensat(AT_FDCWD, path.c_str(), long_ago, 0);
  }

  std::string held() {
    const auto found = AllocationReader(scratch.path("plugins/kubelet.sock"), {}, scratch.path()).read(false);
    Strings ids;
    for (const auto& device : found.devices) ids.push_back(device.id.substr(0, 8));
    return (found.why_unknown.empty() ? "" : "at most ") + join(ids, " ");
  }

  Scratch scratch;
  std::atomic<int> refusals = 0;
  std::atomic<size_t> id_bytes = 1;
  std::unique_ptr<grpc::Server> server;
};

TEST_F(PodLister, IsAskedAgainWhenItLimitsTheRateButNotForEver) {
  refusals = 2;
  EXPECT_EQ(held(), "x");
  refusals = 1000;
  EXPECT_EQ(held(), "at most listed");
  record({});
  EXPECT_EQ(held(), "");
}

TEST_F(PodLister, MayAnswerWithUpTo16MiB) {
  id_bytes = 5 * kMiB;
  EXPECT_EQ(held(), "xxxxxxxx");
  id_bytes = 17 * kMiB;
  EXPECT_EQ(held(), "at most listed");
}

TEST_F(PodLister, AnInitContainersDeviceCountsUntilItsPodHasEnded) {
  record({"listed", "namesake", "starting", "ended"});
  for (const auto* folder : {"var/log/pods/ml_p_listed", "var/log/pods/ml_p_namesake", "pods/listed/containers/init",
                             "pods/starting", "pods/ended/containers/init"})
    make_folders(scratch.path(folder));
  EXPECT_EQ(held(), "x listed starting");
  scratch.write("plugins/kubelet_internal_checkpoint", "{");
  EXPECT_EQ(held(), "at most x");
}

}  // namespace
}  // namespace davit
