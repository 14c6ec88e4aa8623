#include <gmock/gmock.h>

#include "metrics/exposition.h"
#include "top/line.h"
#include "top/sources.h"

namespace davit {
namespace {

TEST(UsersText, StaysTextInALabelAndOnATerminal) {
  EXPECT_EQ(metric_label("pod", "a\"}\\\n\xff"), ",pod=\"a\\\"}\\\\\\\\x0a\xef\xbf\xbd\"");
  EXPECT_EQ(Line().add("\033[2J\xe2\x80\xae").render(80, {}), "\\x1b[2J\\u202e");
  EXPECT_EQ(Line().left("训练任务的名字", 8).add("|").render(80, {}), "训练…字 |");
}

TEST(ClusterUse, CountsAPodAsTheSchedulerDoes) {
  const auto node =
      parse_json(R"({"status": {"capacity": {"cpu": "4", "nvidia.com/gpu": "8", "nvidia.com/gpumem": "80k"},
                                              "allocatable": {"nvidia.com/gpu": "7"}}})",
                 "node");
  const auto pod = parse_json(R"({"spec": {
    "initContainers": [{"restartPolicy": "Always", "resources": {"limits": {"nvidia.com/gpu": "1"}}},
                       {"resources": {"limits": {"nvidia.com/gpu": "4"}}}],
    "containers": [{"resources": {"limits": {"nvidia.com/gpu": "2", "nvidia.com/gpumem": "4k"}}}]}})",
                              "pod");
  const auto described = describe_cluster_node(k8s::Node::parse(node), {k8s::Pod::parse(pod)}, {});
  EXPECT_EQ(described["capacity"], 8);
  EXPECT_EQ(described["allocatable"], 7);
  EXPECT_EQ(described["allocated"], 5);
  EXPECT_EQ(described["resources"]["nvidia.com/gpumem"]["allocated"], 4000);
  EXPECT_EQ(described["utilization"], nullptr);
  EXPECT_EQ(described["health"], "unknown");
}

}  // namespace
}  // namespace davit
