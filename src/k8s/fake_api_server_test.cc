#include "k8s/fake_api_server.h"

#include <future>

#include "k8s/api_client.h"
#include "testing/scratch.h"

namespace davit::k8s {
namespace {

using namespace std::chrono_literals;

struct FakeApi : testing::Test {
  Json call(const std::string& method, const std::string& path, const std::string& body = "null") {
    return client.call(method, path, parse_json(body, "the test"));
  }
  int refusal(const std::string& method, const std::string& path, const std::string& body = "null") {
    try {
      call(method, path, body);
      return 0;
    } catch (const ApiError& error) {
      return error.status;
    }
  }
  void add_pod(const std::string& name, const std::string& node) {
    server.call("POST", "/api/v1/namespaces/a/pods", {{"metadata", {{"name", name}}}, {"spec", {{"nodeName", node}}}});
  }

  FakeApiServer server;
  EventFd stop;
  ApiClient client{[this] { return server.credentials(); }, stop};
};

TEST_F(FakeApi, RefusesAStaleWriteAndCountsOnlyRealChanges) {
  const auto made = call("POST", "/api/v1/nodes", R"({"metadata": {"name": "n"}, "spec": {"b": 1, "a": 2}})");
  EXPECT_EQ(refusal("POST", "/api/v1/nodes", R"({"metadata": {"name": "n"}})"), 409);
  EXPECT_EQ(call("PUT", "/api/v1/nodes/n", R"({"spec": {"a": 2, "b": 1}})"), made);
  const auto patched = call("PATCH", "/api/v1/nodes/n", R"({"spec": {"a": null}})");
  EXPECT_EQ(to_text(patched["spec"]), R"({"b":1})");
  EXPECT_EQ(patched["metadata"]["generation"], 2);
  EXPECT_EQ(refusal("PUT", "/api/v1/nodes/n", to_text(made)), 409);
  call("DELETE", "/api/v1/nodes/n?dryRun=All");
  EXPECT_EQ(server.find("/api/v1/nodes/n"), patched);
  call("DELETE", "/api/v1/nodes/n");
  EXPECT_EQ(refusal("GET", "/api/v1/nodes/n"), 404);
}

TEST_F(FakeApi, ChangesStatusOnlyThroughItsSubresourceAndMergesConditions) {
  call("POST", "/api/v1/nodes",
       R"({"metadata": {"name": "n"}, "status": {"conditions": [{"type": "A"}, {"type": "B"}]}})");
  const auto* patch = R"({"status": {"conditions": [{"type": "A", "$patch": "delete"}, {"type": "C"}]}})";
  EXPECT_EQ(call(kStrategicPatch, "/api/v1/nodes/n", patch)["status"]["conditions"][0]["type"], "A");
  EXPECT_EQ(to_text(call(kStrategicPatch, "/api/v1/nodes/n/status", patch)["status"]["conditions"]),
            R"([{"type":"B"},{"type":"C"}])");
}

TEST_F(FakeApi, ListsInPagesOfOneMoment) {
  for (const auto* name : {"p", "q", "r"}) add_pod(name, *name == 'q' ? "other" : "n");
  const std::string query = "/api/v1/pods?limit=1&fieldSelector=spec.nodeName%3Dn";
  const auto next = query + "&continue=" + string_at(call("GET", query), {"metadata", "continue"});
  add_pod("s", "n");
  const auto last = call("GET", next);
  EXPECT_EQ(last["items"][0]["metadata"]["name"], "r");
  EXPECT_FALSE(last["metadata"].contains("continue"));
  server.compact();
  EXPECT_EQ(refusal("GET", next), 410);
}

TEST_F(FakeApi, AWatchSeesObjectsEnterAndLeaveItsSelector) {
  const std::string watch = "/api/v1/pods?watch=1&resourceVersion=1&fieldSelector=spec.nodeName%3Dn";
  add_pod("elsewhere", "other");
  add_pod("p", "n");
  Strings heard;
  const auto hear = [&](const Json& event) {
    heard.push_back(string_at(event, {"type"}));
    if (heard.size() == 1) server.call("PATCH", "/api/v1/namespaces/a/pods/p", {{"spec", {{"priority", 1}}}});
    if (heard.size() == 2) server.call("POST", "/api/v1/namespaces/a/pods/p/eviction");
    if (heard.size() == 3) server.go_down();
  };
  EXPECT_NE(error_of([&] { client.stream(watch, 10s, hear); }), "(no error)");
  server.compact();
  server.thaw();
  client.stream(watch, 10s, hear);
  EXPECT_THAT(heard, ElementsAre("ADDED", "MODIFIED", "DELETED", "ERROR"));
}

TEST_F(FakeApi, AnswersOnlyOnceThawedAndRefusesWhatAHookRefuses) {
  server.freeze();
  auto answer = std::async(std::launch::async, [&] { return refusal("GET", "/api/v1/nodes/n"); });
  EXPECT_EQ(answer.wait_for(30ms), std::future_status::timeout);
  server.thaw();
  EXPECT_EQ(answer.get(), 404);
  server.intercept([](FakeRequest&) { throw ApiError(403, "no"); });
  EXPECT_EQ(refusal("GET", "/api/v1/nodes/n"), 403);
  EXPECT_EQ(server.requests().size(), 2);
}

}  // namespace
}  // namespace davit::k8s
