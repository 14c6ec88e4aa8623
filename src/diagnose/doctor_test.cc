#include "diagnose/doctor.h"

#include "base/yaml.h"
#include "diagnose/doctor_workload.h"
#include "host/driver_files.h"
#include "testing/fixtures.h"
#include "testing/scratch.h"

namespace davit::doctor {
namespace {

/// Each finding's id, with its evidence.
std::string said_in(const Exam& exam) {
  Strings lines;
  for (const auto& finding : exam.findings) lines.push_back(concat(finding.id, ": ", join(finding.evidence, " | ")));
  return join(lines, "\n");
}

constexpr const char* kTwoNodes = R"(
- metadata: {name: big, labels: {model: h100, memory: "81559"}}
  spec: {taints: [{key: team, value: ml, effect: NoSchedule}, {key: soft, effect: PreferNoSchedule}]}
  status: {allocatable: {nvidia.com/gpu: "7"}, capacity: {nvidia.com/gpu: "8"}}
- metadata: {name: small, labels: {model: l4, memory: "23034"}}
  status: {allocatable: {nvidia.com/gpu: "2"}, capacity: {nvidia.com/gpu: "2"}}
)";

/// `spec` is more of the spec of a pod that asks for `count` GPUs. Another pod holds one on `small`.
std::string why_pending(int count, const std::string& spec = {}, const char* nodes = kTwoNodes) {
  PodView view;
  view.pod = parse_yaml(
      concat("spec: {containers: [{resources: {limits: {nvidia.com/gpu: '", count, "'}}}], ", spec, "}"), "pod");
  view.nodes = parse_yaml(nodes, "nodes");
  view.pods = parse_yaml(R"([{metadata: {namespace: a, name: b},
      spec: {nodeName: small, containers: [{resources: {limits: {nvidia.com/gpu: "1"}}}]}}])",
                         "pods");
  Exam exam;
  explain_pending(exam, view);
  return said_in(exam);
}

std::string affinity_of(const std::string& terms) {
  return concat("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [",
                terms, "]}}}");
}

TEST(DoctorPending, NamesTheTestThatLeavesNoNode) {
  EXPECT_EQ(why_pending(1), "");
  EXPECT_EQ(why_pending(2), "pod-gpus-in-use: small: 1 free; a/b holds 1");
  EXPECT_EQ(why_pending(3), "pod-taint-not-tolerated: big: it has the taint team=ml:NoSchedule");
  EXPECT_EQ(why_pending(8), "pod-too-many-gpus: big: it offers 7 of its 8 | small: it offers 2 of its 2");
}

TEST(DoctorPending, MatchesTolerationsAsTheSchedulerDoes) {
  EXPECT_EQ(why_pending(3, "tolerations: [{key: team, value: ml}]"), "");
  EXPECT_EQ(why_pending(3, "tolerations: [{operator: Exists}]"), "");
  EXPECT_THAT(why_pending(3, "tolerations: [{key: team, value: web}]"), HasSubstr("pod-taint-not-tolerated"));
  EXPECT_THAT(why_pending(3, "tolerations: [{key: team, operator: Exists, effect: NoExecute}]"),
              HasSubstr("pod-taint-not-tolerated"));
}

TEST(DoctorPending, NeedsAllOfOneAffinityTerm) {
  const std::string unmet =
      "{matchExpressions: [{key: model, operator: In, values: [l4]}, {key: memory, operator: Gt, values: ['90000']}]}";
  EXPECT_THAT(why_pending(1, affinity_of(unmet)),
              HasSubstr(R"(small: memory is "23034", and the pod wants Gt [90000])"));
  EXPECT_EQ(
      why_pending(1, affinity_of(unmet + ", {matchFields: [{key: metadata.name, operator: In, values: [small]}]}")),
      "");
  EXPECT_EQ(why_pending(1, affinity_of("{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}")), "");
}

TEST(DoctorPending, AddsSidecarsButNotOtherInitContainers) {
  const std::string limit = "resources: {limits: {nvidia.com/gpu: '1'}}";
  EXPECT_EQ(why_pending(1, concat("initContainers: [{", limit, "}]")), "");
  EXPECT_THAT(why_pending(1, concat("initContainers: [{restartPolicy: Always, ", limit, "}]")),
              HasSubstr("pod-gpus-in-use"));
}

TEST(DoctorPending, CountsAnInitContainerBesideEarlierSidecars) {
  const std::string sidecar = "{restartPolicy: Always, resources: {limits: {nvidia.com/gpu: '1'}}}";
  const std::string init = "{resources: {limits: {nvidia.com/gpu: '7'}}}";
  const auto spec = [](const std::string& list) {
    return concat("tolerations: [{operator: Exists}], initContainers: [", list, "]");
  };
  EXPECT_THAT(why_pending(1, spec(sidecar + ", " + init)), HasSubstr("pod-too-many-gpus"));
  EXPECT_EQ(why_pending(1, spec(init + ", " + sidecar)), "");
}

TEST(DoctorPending, ReadsAnAllocatableWithASuffix) {
  const auto* nodes =
      "[{metadata: {name: a}, status: {allocatable: {nvidia.com/gpu: 1k}, capacity: {nvidia.com/gpu: 2k}}}]";
  EXPECT_EQ(why_pending(1000, {}, nodes), "");
  EXPECT_EQ(why_pending(1001, {}, nodes), "pod-too-many-gpus: a: it offers 1000 of its 2000");
}

TEST(DoctorPending, NamesAGate) { EXPECT_EQ(why_pending(1, "schedulingGates: [{name: queue}]"), "pod-gated: "); }

/// For a pod with one GPU, on a node elsewhere.
std::string why_failing(const std::string& status, const std::string& events = "[]") {
  PodView view;
  view.pod = parse_yaml(
      concat("{spec: {nodeName: far, containers: [{name: c, resources: {limits: {nvidia.com/gpu: '1'}}}]}, status: {",
             status, "}}"),
      "pod");
  view.events = parse_yaml(events, "events");
  Exam exam;
  check_pod(exam, view, {});
  return said_in(exam);
}

TEST(DoctorPod, ReadsWhatTheKubeletReports) {
  EXPECT_EQ(why_failing("phase: Running"), "");
  EXPECT_EQ(why_failing("reason: TopologyAffinityError, message: m"),
            "pod-topology-rejected: TopologyAffinityError: m");
  EXPECT_EQ(why_failing("reason: Evicted, message: m"), "pod-evicted: Evicted: m");
  EXPECT_EQ(
      why_failing("phase: Pending", "[{type: Warning, reason: FailedCreatePodSandBox, message: m}, {type: Normal}]"),
      "pod-setup-failed: FailedCreatePodSandBox: m");
  const auto after = [](const std::string& end) {
    return why_failing(
        concat("containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {",
               end, "}}}]"));
  };
  EXPECT_EQ(after("reason: StartError, message: stale"), "container-start-failed: stale");
  // A container writes this message itself, so it must not reach a bundle.
  EXPECT_EQ(after("reason: Error, exitCode: 1, message: private"), "container-crashed: ");
}

TEST(DoctorVisibleDevices, AcceptsWhatCudaDoes) {
  for (const auto* value : {"0", "1,0", "0,1,", "0,1,2,3", "GPU-aa", "GPU-bbbb,0"}) {
    Exam exam;
    check_visible_devices(exam, "it", value, {"GPU-aaaa", "GPU-bbbb"});
    EXPECT_EQ(said_in(exam), "") << value;
  }
  for (const auto* value : {"\"0\"", "2,0", "GPU-", "GPU-cccc", "NoDevFiles", ",0"}) {
    Exam exam;
    check_visible_devices(exam, "it", value, {"GPU-aaaa", "GPU-bbbb"});
    EXPECT_THAT(said_in(exam), HasSubstr("hides-all")) << value;
  }
}

TEST(DoctorBundle, RemovesSecretsAndKeepsTheRest) {
  EXPECT_EQ(without_secrets("get https://me:pw@host/a@b?x=1&sig_token=t&y=2", {}),
            "get https://[removed]@host/a@b?x=1&sig_token=[removed]&y=2");
  EXPECT_EQ(without_secrets("--password=\"a b\" API_KEY=k", {}), "--password=\"[removed]\" API_KEY=[removed]");
  EXPECT_EQ(without_secrets("ran hunter22, true", {"hunter22", "true", ""}), "ran [removed], true");
  EXPECT_EQ(without_secrets("nvidia.com/gpu=0 token=", {}), "nvidia.com/gpu=0 token=[removed]");
}

TEST(DoctorLibraries, WarnsOfAMissingSonameLink) {
  const Scratch root;
  root.write("usr/lib64/libcuda.so.535.1", elf_library(kNativeAbi, "libcuda.so.1"));
  const auto said = [&] {
    Exam exam;
    exam.settings.driver_root = root.path();
    exam.settings.store_dir = root.path("store");
    exam.driver = find_driver_files(exam.settings, root.path(), "535.1").driver;
    check_libraries(exam);
    return said_in(exam);
  };
  EXPECT_THAT(said(), HasSubstr("library-link-missing: /usr/lib64/libcuda.so.1 should lead to libcuda.so.535.1"));
  root.link("usr/lib64/libcuda.so.1", "libcuda.so.535.1");
  EXPECT_THAT(said(), Not(HasSubstr("library-link")));
}

}  // namespace
}  // namespace davit::doctor
