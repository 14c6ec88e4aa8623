#include "k8s/remedy.h"

#include <gtest/gtest.h>

namespace davit {
namespace {

TEST(Remedies, NameTheNodeInEachCommandThatRunsThere) {
  EXPECT_EQ(for_remote_reader("Xid 48; end its work and run: davit reset 0 | see: davit health", "a"),
            "Xid 48; end its work and run: davit reset 0 --node a | see: davit health --node a");
  EXPECT_EQ(for_remote_reader("run davit health and davit doctor on the node", "a"),
            "run davit health --node a and davit doctor --node a");
  for (const auto* text : {"see: davit driver status", "so davit doctor says", "run: davit reset 0 --node a"})
    EXPECT_EQ(for_remote_reader(text, "a"), text);
}

}  // namespace
}  // namespace davit
