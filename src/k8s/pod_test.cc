#include "k8s/pod.h"

#include "base/yaml.h"
#include "testing/scratch.h"

namespace davit::k8s {
namespace {

Pod pod_with(const std::string& spec) { return Pod::parse(parse_yaml(concat("spec: {", spec, "}"), "pod")); }

TEST(K8sPod, RequestsTheMostThatRunsAtOneTime) {
  const auto app = [](int count) { return concat("{resources: {limits: {gpu: ", count, "}}},"); };
  const auto sidecar = [&](int count) { return "{restartPolicy: Always, " + app(count).substr(1); };
  const auto request = [](const std::string& init, const std::string& containers) {
    return pod_with(concat("initContainers: [", init, "], containers: [", containers, "]"))
        .effective_requests()
        .of("gpu")
        .value();
  };
  EXPECT_EQ(request("", app(1) + app(2)), 3);
  EXPECT_EQ(request(app(4) + app(3), app(2)), 4);
  EXPECT_EQ(request(sidecar(1), app(2)), 3);
  EXPECT_EQ(request(sidecar(1) + app(4), app(2)), 5);
  EXPECT_EQ(request(app(4) + sidecar(1), app(2)), 4);
}

TEST(K8sPod, PrefersRequestsToLimitsAndAddsTheOverhead) {
  const auto pod = pod_with(R"(overhead: {cpu: 250m}, containers: [
      {resources: {requests: {cpu: 500m}, limits: {cpu: 4}}}, {resources: {limits: {cpu: 250m}}}])");
  EXPECT_EQ(pod.effective_requests().of("cpu"), Quantity(1));
}

TEST(K8sPod, ToleratesByKeyValueAndEffect) {
  const auto is_repelled = [](const char* toleration, const char* effect = "NoSchedule") {
    return pod_with(concat("tolerations: [{", toleration, "}]")).is_repelled_by({"team", "ml", effect});
  };
  for (const auto* toleration : {"operator: Exists", "key: team, operator: Exists", "key: team, value: ml",
                                 "key: team, operator: Equal, value: ml, effect: NoSchedule"}) {
    EXPECT_FALSE(is_repelled(toleration)) << toleration;
  }
  for (const auto* toleration : {"key: team", "value: ml", "key: other, operator: Exists", "key: team, value: web",
                                 "operator: Exists, effect: NoExecute", "key: team, operator: Like, value: ml"}) {
    EXPECT_TRUE(is_repelled(toleration)) << toleration;
  }
  EXPECT_FALSE(is_repelled("key: other", "PreferNoSchedule"));
}

TEST(K8sPod, NeedsOneWholeAffinityTerm) {
  const auto node = Node::parse(parse_yaml("metadata: {name: a, labels: {size: 40}}", "node"));
  const auto admits = [&](const char* terms) {
    return pod_with(
               concat("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [",
                      terms, "]}}}"))
        .affinity_admits(node);
  };
  EXPECT_TRUE(pod_with("").affinity_admits(node));
  EXPECT_TRUE(admits("{}, {matchExpressions: [{key: size, operator: Lt, values: ['41']}]}"));
  EXPECT_FALSE(admits("{}"));
  EXPECT_FALSE(
      admits("{matchExpressions: [{key: size, operator: Exists}], matchFields: [{key: metadata.name, operator: NotIn, "
             "values: [a]}]}"));
}

}  // namespace
}  // namespace davit::k8s
