#include "admission/caps.h"

#include <rapidcheck.h>

#include "admission/pod_defaults.h"
#include "admission/review.h"
#include "base/yaml.h"
#include "k8s/base64.h"
#include "k8s/cap_names.h"
#include "sharing/assignments.h"
#include "testing/scratch.h"

namespace davit {
namespace {

/// With caps on GPUs of those sizes, the largest first; with none, it has eight whole GPUs.
std::shared_ptr<const k8s::Node> node_with(const std::string& name, const std::vector<uint64_t>& sizes) {
  k8s::Node node;
  node.name = node.labels["name"] = name;
  node.annotations["davit.dev/labels"];
  node.capacity[kGpuName] = k8s::Quantity(sizes.empty() ? 8 : 10 * static_cast<int64_t>(sizes.size()));
  for (size_t i = 0; i < sizes.size(); ++i) node.labels[caps_label(kGpuName, i + 1)] = concat(sizes[i]);
  return std::make_shared<const k8s::Node>(node);
}

const GpuNodes& mixed_cluster() {
  static const GpuNodes kNodes = {node_with("small", {22000, 22000, 22000, 22000}), node_with("large", {80000, 80000}),
                                  node_with("whole", {})};
  return kNodes;
}

/// `limits` is YAML, without the prefix nvidia.com/.
Json container_with(const std::string& limits) {
  Json container = {{"name", "c"}};
  for (const auto parsed = parse_yaml(limits, "limits"); const auto& item : parsed.items())
    container["resources"]["limits"]["nvidia.com/" + item.key()] = k8s::scalar_text(item.value());
  return container;
}

Json admitted(const Strings& containers, const std::string& spec = "{}", const GpuNodes& nodes = mixed_cluster()) {
  Json pod = {{"metadata", Json::object()}, {"spec", parse_yaml(spec, "spec")}};
  for (const auto& limits : containers) pod["spec"]["containers"].push_back(container_with(limits));
  admit_for_caps(pod, nodes);
  auto again = pod;
  admit_for_caps(again, nodes);
  EXPECT_EQ(nlohmann::json::parse(to_text(again)), nlohmann::json::parse(to_text(pod)));
  return pod;
}

Strings landing(const Json& pod, const GpuNodes& nodes = mixed_cluster()) {
  Strings names;
  for (const auto& node : nodes) {
    if (k8s::Pod::parse(pod).affinity_admits(*node)) names.push_back(node->name);
  }
  return names;
}

int64_t asked(const Json& pod, const std::string& resource = kMemoryResource) {
  return k8s::Pod::parse(pod).effective_requests().of(resource).value();
}

TEST(Admission, KeepsAPodFromNodesThatCouldNotServeItWhenEmpty) {
  EXPECT_THAT(landing(admitted({"{gpu: 6}"})), ElementsAre("whole"));
  EXPECT_THAT(landing(admitted({"{gpu: 2}"})), ElementsAre("small", "large", "whole"));
  EXPECT_THAT(landing(admitted({"{gpu: 1, gpumem: 30000}"})), ElementsAre("large"));
  EXPECT_THAT(landing(admitted({"{gpu: 3, gpucores: 10}"})), ElementsAre("small"));
  EXPECT_THAT(landing(admitted(Strings(5, "{gpu: 1, gpumem: 15000}"))), ElementsAre("large"));
  EXPECT_THAT(why_unservable(k8s::Pod::parse(admitted({"{gpu: 3, gpumem: 30000}"})), mixed_cluster()),
              HasSubstr("3 GPUs with 30000 MiB each"));
  EXPECT_EQ(why_unservable(k8s::Pod::parse(admitted({"{gpu: 8}"})), mixed_cluster()), "");
}

TEST(Admission, ChargesTheMostThatAPodCouldGet) {
  EXPECT_EQ(asked(admitted({"{gpu: 2, gpumem: 8000}"})), 16000);
  EXPECT_EQ(asked(admitted({"{gpu: 1, gpumem-percentage: 50}"})), 40000);
  EXPECT_EQ(asked(admitted({"{gpu: 3}"})), 66000);
  EXPECT_EQ(asked(admitted({"{gpu: 1}"}, "nodeSelector: {name: small}")), 22000);
  EXPECT_EQ(asked(admitted({"{gpu: 1}"}, "nodeSelector: {name: whole}")), 0);
  EXPECT_EQ(asked(admitted({"{gpu: 2}"}), whole_resource(kGpuName)), 2);
  // The init container's GPU stays that large for whichever container gets it next.
  EXPECT_EQ(asked(admitted({"{gpu: 1, gpumem: 1000}", "{gpu: 1, gpumem: 19000}"},
                           "initContainers: " + to_text(Json::array({container_with("{gpu: 1, gpumem: 20000}")})))),
            39000);
  EXPECT_THAT(error_of([] { admitted({"{gpu: 1, gpumem: 8Gi}"}); }), HasSubstr("give a number of MiB"));
}

TEST(Admission, LeavesTheAgentWhatThePodStatedAndNoWayPastTheCharge) {
  auto container = admitted({"{gpu: 2, gpumem: 8000}"})["spec"]["containers"][0];
  EXPECT_EQ(read_gpu_request(container).memory_mib, 8000U);
  container["env"][0]["value"] = "20000,16000";
  Tenant forged{"team",
                "pod",
                {{"c", {kGpuName, {"a", "b"}, read_gpu_request(container), "t", read_charged_mib(container)}}},
                {}};
  EXPECT_THAT(error_of([&] {
                assign_gpus(forged, {{"0", 22000, 10, kGpuName}, {"1", 22000, 10, kGpuName}}, {});
              }),
              HasSubstr("even when empty"));
}

TEST(Admission, NeverAdmitsToANodeOnWhichTheAgentFindsNoRoom) {
  EXPECT_TRUE(rc::check([] {
    const auto pick = [](int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); };
    std::vector<uint64_t> sizes(pick(1, 4), 10000 * static_cast<uint64_t>(pick(1, 4)));
    std::vector<SharedGpu> gpus;
    gpus.reserve(sizes.size());
    for (const auto mib : sizes) gpus.push_back({concat(gpus.size()), mib, 64, kGpuName});
    Strings containers(pick(1, 3));
    Tenant tenant;
    for (auto& limits : containers) {
      const int count = pick(1, 2), kind = pick(0, 2);
      limits = concat("{gpu: ", count,
                      kind == 0   ? ""
                      : kind == 1 ? concat(", gpumem: ", 4000 * pick(1, 6))
                                  : concat(", gpumem-percentage: ", 20 * pick(1, 4)),
                      "}");
      const auto name = concat(tenant.containers.size());
      tenant.containers[name] = {kGpuName, count == 1 ? Strings{name} : Strings{name, name + "b"},
                                 read_gpu_request(container_with(limits)), "t"};
    }
    const GpuNodes nodes = {node_with("only", sizes)};
    RC_ASSERT(landing(admitted(containers, "{}", nodes), nodes).empty() || fits_when_empty(tenant, gpus));
  }));
}

TEST(Admission, KeepsWholeGpuPodsFitForAnotherPluginsNodes) {
  auto theirs = *node_with("theirs", {});
  theirs.annotations.clear();
  const GpuNodes nodes = {node_with("small", {22000}), std::make_shared<const k8s::Node>(theirs)};
  const auto pod = admitted({"{gpu: 1}"}, "{}", nodes);
  EXPECT_EQ(k8s::Pod::parse(pod).effective_requests().size(), 1U);
  EXPECT_THAT(landing(pod, nodes), ElementsAre("theirs"));
}

TEST(PodDefaults, AreAppliedOnceRecordedAndSentAsAPatch) {
  Json pod = {{"metadata", {{"annotations", {{"davit.dev/min-compute-capability", "8.6"}}}}},
              {"spec", {{"containers", Json::array({container_with("{gpu: 2}")})}}}};
  const auto edit = [](Json& edited) { return apply_pod_defaults(edited), std::string(); };
  const auto answer = [&] { return answer_review({{"request", {{"uid", "1"}, {"object", pod}}}}, edit)["response"]; };
  pod = pod.patch(parse_json(from_base64(string_at(answer(), {"patch"})), "patch"));
  EXPECT_FALSE(answer().contains("patch"));
  EXPECT_EQ(pod["metadata"]["annotations"]["davit.dev/admission"],
            "tolerates the GPU taint; has a /dev/shm in memory; needs compute capability 8.6 or later");
  for (const auto& [major, minor, fits] :
       {std::tuple("8", "0", false), {"8", "6", true}, {"9", "0", true}, {"7", "9", false}}) {
    k8s::Node node;
    node.labels = {{"nvidia.com/gpu.compute.major", major}, {"nvidia.com/gpu.compute.minor", minor}};
    EXPECT_EQ(k8s::Pod::parse(pod).affinity_admits(node), fits) << major << minor;
  }
  pod["metadata"]["annotations"]["davit.dev/min-cuda"] = "new";
  EXPECT_EQ(answer()["allowed"], false);
}

}  // namespace
}  // namespace davit
