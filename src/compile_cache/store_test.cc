#include "compile_cache/store.h"

#include <fcntl.h>
#include <unistd.h>

#include "compile_cache/tree.h"
#include "testing/scratch.h"

namespace davit {
namespace {

TEST(CompileCache, GoesWhenItAloneIsTooLargeThenWhenIdleThenByAge) {
  std::vector<CompileCache> caches = {{"running", {}, 1, 1, true, 5},
                                      {"new", {}, 3, 1, false, 5},
                                      {"old", {}, 2, 1, false, 5},
                                      {"greedy", {}, 4, 1, true, 11},
                                      {"countless", {}, 5, 1, true, {}}};
  sort_for_eviction(caches, 10);
  Strings order;
  for (const auto& cache : caches) order.push_back(cache.id);
  EXPECT_THAT(order, ElementsAre("greedy", "countless", "old", "new", "running"));
}

TEST(CompileCache, ATreeOfAnyDepthIsEmptiedAndNoLinkIsFollowed) {
  const Scratch folder;
  folder.write("outside/file", "safe");
  folder.write("cache/a/file", "x");
  folder.link("cache/a/link", folder.path("outside"));
  const Fd top = Fd::open(folder.path("cache"), O_PATH);
  EXPECT_EQ(measure_tree(top), 3 * 4096U);
  Fd deepest = top.open_at(".", O_PATH);
  for (int depth = 0; depth < 3000; ++depth) {
    ::mkdirat(deepest.get(), "d", 0700);
    deepest = deepest.open_at("d", O_PATH);
  }
  EXPECT_EQ(measure_tree(top), std::nullopt);
  EXPECT_TRUE(empty_tree(top));
  EXPECT_THAT(list_folder(folder.path("cache")), IsEmpty());
  EXPECT_EQ(folder.read("outside/file"), "safe");
}

}  // namespace
}  // namespace davit
