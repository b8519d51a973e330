#include "base/closure.h"

#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

TEST(Closure, IsAsHeavyAsTheBestOfAllSets) {
  constexpr int kNodes = 9;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    Random random(seed);
    Closure closure;
    const std::vector<float> weights = random.Normal(kNodes);
    for (const float weight : weights) closure.AddNode(weight);
    std::vector<std::pair<int, int>> needs(random.Between(0, 14));
    for (auto& [node, needed] : needs) {
      node = random.Between(0, kNodes - 1);
      closure.AddNeed(node, needed = random.Between(0, kNodes - 1));
    }
    const auto weigh = [&](const auto& has) {
      double sum = 0;
      for (int node = 0; node < kNodes; ++node)
        sum += has(node) ? weights[node] : 0;
      for (const auto& [node, needed] : needs)
        sum -= has(node) && !has(needed) ? 100 : 0;
      return sum;
    };
    double best = 0;
    for (int set = 0; set < 1 << kNodes; ++set)
      best = std::max(best,
                      weigh([&](int node) { return (set >> node & 1) != 0; }));
    const std::vector<bool> found = std::move(closure).Solve();
    EXPECT_NEAR(weigh([&](int node) { return found[node]; }), best, 1e-9)
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace qcast
