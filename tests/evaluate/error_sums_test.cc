#include "evaluate/error_sums.h"

#include <cmath>

#include "tests/test_util.h"

namespace qcast {
namespace {

TEST(ErrorSums, TakeEveryLengthAndSkipSentinels) {
  for (int size = 1; size < 40; ++size) {
    std::vector<float> expected(size, 3);
    std::vector<float> actual(size, 3);
    actual.back() = 5;
    expected.push_back(-Range::kInfinity);
    actual.push_back(-7);
    ErrorSums sums;
    sums.Add(expected, actual);
    EXPECT_EQ(sums.signal, 9 * size);
    EXPECT_EQ(sums.noise, 4);
    EXPECT_EQ(sums.max_abs_error, 2);
    EXPECT_EQ(CountOutside(expected, {0, 2}), size);
    EXPECT_EQ(CountOutside(actual, {0, 3}), 2);
  }
}

TEST(ErrorSums, NanIsTheWorstResult) {
  ErrorSums sums;
  sums.Add(std::vector{1.0F}, std::vector{std::nanf("")});
  EXPECT_EQ(sums.sqnr_db(), -300);
}

TEST(RankOfClass, GivesTiesToTheFirst) {
  const std::vector<float> scores = {1, 5, 5, 3};
  EXPECT_EQ(RankOfClass(scores, 1), 0);
  EXPECT_EQ(RankOfClass(scores, 2), 1);
  EXPECT_EQ(RankOfClass(scores, 0), 3);
}

TEST(Share, HasRoomForErrorEvenWhenAllAgree) {
  const Share all = Share::Of(10, 10);
  EXPECT_NEAR(all.low, 0.7225, 1e-4);
  EXPECT_DOUBLE_EQ(all.high, 1);
  const Share unchanged = Share::OfChange(0, 0, 98);
  EXPECT_NEAR(unchanged.high, 0.0196, 1e-4);
  EXPECT_EQ(unchanged.low, -unchanged.high);
}

}  // namespace
}  // namespace qcast
