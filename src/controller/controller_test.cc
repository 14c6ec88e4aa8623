#include "controller/controller.h"

#include "controller/lease.h"
#include "controller/node_cache.h"
#include "controller/uninstall.h"
#include "k8s/fake_api_server.h"
#include "k8s/node.h"
#include "k8s/paths.h"
#include "testing/scratch.h"

namespace davit {
namespace {

using namespace std::chrono_literals;
namespace paths = k8s::paths;

/// A cluster in which the test plays the nodes' agents.
struct Controller : testing::Test {
  ~Controller() override { stop(); }

  static bool eventually(const std::function<bool()>& condition) {
    for (const auto deadline = std::chrono::steady_clock::now() + 20s; std::chrono::steady_clock::now() < deadline;) {
      if (condition()) return true;
      std::this_thread::sleep_for(1ms);
    }
    return false;
  }

  ControllerOptions options(const std::string& identity, std::chrono::milliseconds lease_length = 30s) {
    return {"davit", "controller", identity, [this] { return ++attempts, server.credentials(); }, lease_length, 5ms};
  }
  void start(const std::string& identity = "first") {
    if (server.find(paths::config_maps("davit") + "/controller").is_null()) {
      server.call("POST", paths::config_maps("davit"),
                  {{"metadata", {{"name", "controller"}}},
                   {"data", {{"repair", "{enabled: true, maxUnavailable: 1, evictBarePods: true}"}}}});
    }
    stopping.clear();
    thread = std::jthread([this, identity] { run_controller(options(identity), stopping); });
  }
  void stop() {
    server.thaw();
    stopping.notify();
    if (thread.joinable()) thread.join();
  }

  void add_node(const std::string& name) {
    server.call(
        "POST", paths::nodes(),
        {{"metadata", {{"name", name}}}, {"status", {{"conditions", {{{"type", "Ready"}, {"status", "True"}}}}}}});
    report(name, [](NodeReport& report) { report.driver = "550.163.01"; });
  }
  MaintenanceNode node(const std::string& name) { return read_maintenance_node(server.find(paths::node(name)), {}); }
  WorkOrder order(const std::string& name) { return node(name).marks.record.order.value_or(WorkOrder()); }
  void annotate(const std::string& name, const char* key, const std::string& value) {
    server.call("PATCH", paths::node(name), {{"metadata", {{"annotations", {{key, value}}}}}});
  }
  void report(const std::string& name, const std::function<void(NodeReport&)>& change) {
    auto report = node(name).report.value_or(NodeReport());
    change(report);
    annotate(name, kReportAnnotation, to_annotation(report));
  }
  void report_fault(const std::string& name) {
    report(name, [](NodeReport& report) {
      report.need = Work::kReset;
      report.gpus = {"GPU-a"};
    });
  }
  void acknowledge(const std::string& name, const Strings& pods) {
    report(name, [&](NodeReport& report) {
      report.order = order(name).id;
      report.pods = pods;
    });
  }
  void report_done(const std::string& name) {
    report(name, [](NodeReport& report) {
      report.need = Work::kNone;
      report.ending = Ending::kDone;
    });
  }

  Strings events(const std::string& name_space) {
    Strings reasons;
    const auto list = server.find(paths::events(name_space));
    for (const auto& event : list["items"]) reasons.push_back(string_at(event, {"reason"}));
    return reasons;
  }
  std::string lease_holder() {
    return string_at(server.find(paths::leases("davit") + "/controller"), {"spec", "holderIdentity"});
  }

  k8s::FakeApiServer server;
  std::atomic<int> attempts = 0;  ///< of requests, answered or not
  EventFd changed;
  EventFd stopping;
  std::jthread thread;
};

TEST_F(Controller, RepairsANodeFromItsReportToItsEnd) {
  add_node("a");
  for (const auto* name : {"user", "bystander"}) {
    server.call("POST", paths::pods("ml"), {{"metadata", {{"name", name}}}, {"spec", {{"nodeName", "a"}}}});
  }
  start();
  report_fault("a");
  ASSERT_TRUE(eventually([&] { return node("a").marks.tainted; }));
  EXPECT_EQ(order("a").title(), "reset of GPU-a");

  acknowledge("a", {"ml/user"});
  ASSERT_TRUE(eventually([&] { return contains(events("default"), "RepairNotice"); }));
  EXPECT_EQ(k8s::Metadata::parse(server.find(paths::pod("ml", "user"))).annotation(kEvictAtAnnotation),
            utc_text(order("a").evict_at));

  // The deadline is on the Node, so moving it there stands in for the five minutes of notice.
  auto record = node("a").marks.record;
  record.order = order("a");
  record.order->evict_at = 1;
  annotate("a", kMaintenanceAnnotation, to_annotation(record));
  ASSERT_TRUE(eventually([&] { return server.find(paths::pod("ml", "user")).is_null(); }));

  acknowledge("a", {});
  ASSERT_TRUE(eventually([&] { return order("a").phase == Phase::kWork; }));
  report_done("a");
  ASSERT_TRUE(eventually([&] { return contains(events("default"), "RepairDone"); }));
  EXPECT_FALSE(node("a").marks.tainted);
  EXPECT_EQ(node("a").marks.record.last.ending, Ending::kDone);
  EXPECT_THAT(events("default"), ElementsAre("RepairStarted", "RepairNotice", "RepairDone"));
  EXPECT_THAT(events("ml"), Contains("Evicted"));
  EXPECT_FALSE(server.find(paths::pod("ml", "bystander")).is_null());
}

TEST_F(Controller, KeepsItsBudgetThroughAnOutageAndAChangeOfLeader) {
  add_node("a");
  add_node("b");
  start();
  report_fault("a");
  ASSERT_TRUE(eventually([&] { return contains(events("default"), "RepairStarted"); }));

  server.go_down();
  report_fault("b");
  acknowledge("a", {});
  server.compact();
  ASSERT_TRUE(eventually([&, before = attempts.load()] { return attempts > before + 4; }));
  EXPECT_EQ(order("a").phase, Phase::kNotice);
  server.thaw();
  ASSERT_TRUE(
      eventually([&] { return order("a").phase == Phase::kWork && contains(events("default"), "RepairWaits"); }));
  EXPECT_FALSE(node("b").marks.tainted);

  stop();
  report_done("a");
  start("second");
  ASSERT_TRUE(eventually([&] { return node("b").marks.tainted; }));
  EXPECT_FALSE(node("a").marks.tainted);
  EXPECT_EQ(lease_holder(), "second");
}

TEST_F(Controller, ALeaseHasOneHolderWhoHandsItOnAtItsEnd) {
  std::optional<Lease> first(std::in_place, options("first"), changed);
  ASSERT_TRUE(changed.wait(20s));
  EXPECT_TRUE(first->is_held());
  const Lease second(options("second", 150ms), changed);
  ASSERT_TRUE(eventually([&, before = attempts.load()] { return attempts > before + 2; }));
  EXPECT_EQ(lease_holder(), "first");
  EXPECT_FALSE(second.is_held());
  first.reset();
  EXPECT_TRUE(eventually([&] { return lease_holder() == "second"; }));
}

TEST_F(Controller, ALeaseIsTakenFromASilentHolderAndLostInAnOutage) {
  server.call("POST", paths::leases("davit"),
              {{"metadata", {{"name", "controller"}}}, {"spec", {{"holderIdentity", "dead"}}}});
  const auto start = std::chrono::steady_clock::now();
  const Lease lease(options("next", 90ms), changed);
  ASSERT_TRUE(eventually([&] { return lease.is_held(); }));
  EXPECT_GE(std::chrono::steady_clock::now() - start, 90ms);
  server.freeze();
  EXPECT_TRUE(eventually([&] { return !lease.is_held(); }));
  server.thaw();
  EXPECT_TRUE(eventually([&] { return lease.is_held(); }));
}

TEST_F(Controller, TheCacheHoldsEveryGpuNodeAndForgetsOneDeletedInAnOutage) {
  for (int i = 0; i < 51; ++i) add_node(concat("gpu-", i));  // two pages
  server.call("POST", paths::nodes(), {{"metadata", {{"name", "cpu"}}}});
  const NodeCache cache(options("first"), {}, changed);
  const auto count = [&] { return cache.nodes().value_or(std::vector<NodeCache::Entry>()).size(); };
  ASSERT_TRUE(changed.wait(20s));
  EXPECT_EQ(count(), 51);

  server.go_down();
  server.call("DELETE", paths::node("gpu-7"));
  server.compact();
  server.thaw();
  EXPECT_TRUE(eventually([&] { return count() == 50; }));
}

TEST_F(Controller, AnUninstallIsRefusedDuringWorkAndReturnsANodeThatOnlyDrains) {
  add_node("a");
  add_node("b");
  start();
  report_fault("a");
  ASSERT_TRUE(eventually([&] { return node("a").marks.tainted; }));
  acknowledge("a", {});
  ASSERT_TRUE(eventually([&] { return order("a").has_begun(); }));
  const EventFd never;
  ApiClient api([this] { return server.credentials(); }, never);
  const auto uninstall = [&] { return_nodes_for_uninstall(api, never, "davit", "controller", 400ms); };
  EXPECT_THAT(uninstall, testing::ThrowsMessage<Error>(HasSubstr("would strand a (the reset of GPU-a)")));

  report_done("a");
  report_fault("b");
  ASSERT_TRUE(eventually([&] { return node("b").marks.tainted; }));
  uninstall();
  EXPECT_FALSE(node("b").marks.tainted);
}

}  // namespace
}  // namespace davit
