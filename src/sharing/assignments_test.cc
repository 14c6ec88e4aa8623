#include "sharing/assignments.h"

#include <rapidcheck.h>

#include "testing/scratch.h"

namespace davit {
namespace {

const std::vector<SharedGpu> kSharedGpus = {{"a", 1000, 3, "gpu"}, {"b", 1000, 3, "gpu"}, {"whole", 1000, 1, "gpu"}};

Tenant asking(const Strings& slots, const GpuRequest& request) {
  return {"ns", "pod", {{"main", {"gpu", slots, request, "t"}}}, {}};
}

std::string assignment(Tenants& tenants, Tenant tenant) {
  if (auto refusal = error_of([&] { assign_gpus(tenant, kSharedGpus, tenants); }); refusal != "(no error)")
    return refusal;
  Strings places;
  for (const auto& [slot, place] : tenant.assignments) places.push_back(place.uuid);
  tenants[concat(tenants.size())] = tenant;
  return join(places, " ");
}

TEST(Assignments, RoomInTotalIsNotRoomOnOneGpu) {
  Tenants tenants;
  EXPECT_EQ(assignment(tenants, asking({"1"}, {600})), "a");
  EXPECT_EQ(assignment(tenants, asking({"2"}, {0, 70})), "b");
  EXPECT_THAT(
      assignment(tenants, asking({"3"}, {500})),
      HasSubstr(
          "waiting for a single GPU with 500 MiB free; the GPUs here have 400 MiB and 100%, 300 MiB and 100% left"));
  EXPECT_EQ(assignment(tenants, asking({"3"}, {300, 0, 80})), "b");
  EXPECT_EQ(assignment(tenants, asking({"4"}, {})), "whole");
  EXPECT_THAT(assignment(tenants, asking({"5", "6"}, {10})), HasSubstr("waiting for 2 GPUs, each with 10 MiB"));
}

TEST(Assignments, AnInitContainersSlotIsAsLargeAsEitherNeeds) {
  auto tenant = asking({"1", "2"}, {100, 0, 50});
  tenant.containers["init"] = {"gpu", {"2"}, {900}, "u"};
  assign_gpus(tenant, kSharedGpus, {});
  EXPECT_EQ(tenant.assignments.at("2"), (Assignment{"a", 900, 50}));
  EXPECT_EQ(tenant.assignments.at("1"), (Assignment{"b", 100, 50}));
}

TEST(Assignments, OutlastADamagedRecordAndOneThatCannotBeWritten) {
  const Scratch scratch;
  const auto record = scratch.path("state/record");
  const auto backup = scratch.path("spare");
  const Tenants tenants = {{"uid", {"ml", "p", {{"c", {"r", {"s"}, {100, 0, 5}, "t"}}}, {{"s", {"GPU-a", 100, 5}}}}}};
  scratch.write("state", "a file in the folder's place");
  EXPECT_NE(store_tenants(tenants, record, backup), "");
  EXPECT_EQ(load_tenants(record, backup), tenants);
  remove_all(scratch.path("state"));
  for (const auto* damage : {"", "{", R"({"format":1,"tenants":[]})", R"({"format":1,"tenants":{"uid":{}}})"}) {
    for (const auto* file : {"state/record", "spare"}) {
      EXPECT_EQ(store_tenants(tenants, record, backup), "");
      scratch.write(file, damage);
      EXPECT_EQ(load_tenants(record, backup), tenants) << file << damage;
    }
  }
  store_tenants({}, record, backup);
  EXPECT_TRUE(load_tenants(record, backup).empty());
}

TEST(Assignments, NoGpuIsEverOversubscribed) {
  EXPECT_TRUE(rc::check([] {
    Tenants tenants;
    const auto below = [](int limit) { return *rc::gen::resize(100, rc::gen::inRange(0, limit)); };
    for (int pod = 0; pod < 12; ++pod) {
      Strings slots = {concat(pod)};
      if (below(3) == 0) slots.push_back(concat(pod, "b"));
      assignment(tenants, asking(slots, {static_cast<uint64_t>(below(8) * 100), below(2) * 40, below(3) * 30}));
    }
    for (const auto& shared : kSharedGpus) {
      Assignment sum;
      int count = 0;
      for (const auto& [uid, tenant] : tenants) {
        for (const auto& [slot, place] : tenant.assignments) {
          if (place.uuid != shared.uuid) continue;
          sum = {{}, sum.memory_mib + place.memory_mib, sum.compute_percent + place.compute_percent};
          ++count;
        }
      }
      RC_ASSERT(sum.memory_mib <= shared.memory_mib && sum.compute_percent <= 100 && count <= shared.max_tenants);
    }
  }));
}

TEST(Assignments, ReadsAmountsAsKubernetesWritesThem) {
  const auto request = [](const char* name, const char* amount) {
    return read_gpu_request({{"resources", {{"limits", {{name, amount}}}}}});
  };
  EXPECT_EQ(request("nvidia.com/gpumem", "3k").memory_mib, 3000U);
  EXPECT_EQ(request("nvidia.com/gpumem", "2Ki").memory_mib, 2048U);
  EXPECT_THAT(error_of([&] { request("nvidia.com/gpumem", "4Gi"); }), HasSubstr("a number of MiB, with no unit"));
  EXPECT_THAT(error_of([&] { request("nvidia.com/gpucores", "150"); }), HasSubstr("a percentage of one GPU"));
}

}  // namespace
}  // namespace davit
