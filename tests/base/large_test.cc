#include "base/os/large.h"

#include <algorithm>

#include "tests/test_util.h"

namespace qcast {
namespace {

TEST(LargeTest, EvictionLosesNothingOnTheHeapOrInAFile) {
  constexpr size_t kFilled = 1 << 20;
  for (const size_t size : {kFilled, 257 * kFilled}) {
    const LargeBlock block(size);
    std::fill_n(block.data(), kFilled, 'x');
    Evict(block.buffer().view());
    EXPECT_EQ(std::count(block.data(), block.data() + kFilled, 'x'), kFilled);
  }
}

TEST(LargeTest, ContentsAreOrderedByTheirLastByteToo) {
  const std::string first(5 << 20, 'a');
  std::string second = first;
  EXPECT_FALSE(ByContent()(first, second));
  second.back() = 'b';
  EXPECT_TRUE(ByContent()(first, second));
  EXPECT_FALSE(ByContent()(second, first));
}

}  // namespace
}  // namespace qcast
