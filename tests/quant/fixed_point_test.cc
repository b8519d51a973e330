#include "quant/fixed_point.h"

#include <cmath>

#include "tests/test_util.h"

namespace qcast::fixed_point {
namespace {

double RealValue(const Multiplier& multiplier) {
  return std::ldexp(multiplier.fraction, multiplier.exponent - 31);
}

TEST(FixedPointTest, ProductsRoundTiesUpAndSaturate) {
  EXPECT_EQ(Multiply(1, 1 << 30), 1);
  EXPECT_EQ(Multiply(-1, 1 << 30), 0);
  EXPECT_EQ(Multiply(INT32_MIN, INT32_MIN), INT32_MAX);
  EXPECT_EQ(Multiply<int16_t>(INT16_MIN, INT16_MIN), INT16_MAX);
}

TEST(FixedPointTest, ShiftsRoundTiesAwayFromZero) {
  for (int bits = 0; bits < 6; ++bits) {
    for (int value = -100; value <= 100; ++value) {
      ASSERT_EQ(ShiftRight(value, bits), std::lround(std::ldexp(value, -bits)));
    }
  }
}

TEST(MultiplierTest, SplitsARealFactor) {
  EXPECT_EQ(*Multiplier::Of(0.75), (Multiplier{3 << 29, 0}));
  EXPECT_EQ(*Multiplier::Of(-6), (Multiplier{-3 << 29, 3}));
  EXPECT_EQ(*Multiplier::Of(1 - 0x1p-40), (Multiplier{1 << 30, 1}));
  EXPECT_EQ(*Multiplier::Of(0x1p-32), (Multiplier{1 << 30, -31}));
  EXPECT_EQ(*Multiplier::Of(0x1p-33), Multiplier());
  EXPECT_EQ(*Multiplier::Of(0), Multiplier());
}

TEST(MultiplierTest, RefusesWhatDoesNotFit) {
  for (const double factor : {0x1p31, HUGE_VAL, std::nan("")}) {
    EXPECT_TRUE(FailsWith(Multiplier::Of(factor).status(), "a factor of"));
  }
}

TEST(MultiplierTest, NarrowSumsRoundTwiceAndWideOnesOnce) {
  const Multiplier quarter = *Multiplier::Of(0.25);
  EXPECT_EQ(quarter.Apply(5), 2);
  EXPECT_EQ(quarter.ApplyWide(5), 1);
  EXPECT_EQ(quarter.Apply(-6), -2);
  EXPECT_EQ(quarter.ApplyWide(-6), -1);
  EXPECT_EQ(Multiplier::Of(0x1p-30)->ApplyWide(int64_t{3} << 40), 3 << 10);
}

TEST(MultiplierTest, OverflowWraps) {
  EXPECT_EQ(Multiplier::Of(2)->Apply((1 << 30) + 1), 2);
  EXPECT_EQ(Multiplier::Of(0x1p30)->ApplyWide(INT64_MIN + 1), 1 << 30);
}

TEST(FixedPointTest, LongFunctionsAreNearTheRealOnes) {
  for (int64_t next = 1; next <= INT32_MAX; next += next / 50 + 1) {
    const auto value = static_cast<int32_t>(next);
    SCOPED_TRACE(value);
    ASSERT_NEAR(RealValue(Reciprocal(value)) * value, 1, 1e-8);
    ASSERT_NEAR(RealValue(ReciprocalRoot(value)) * std::sqrt(value), 1, 1e-5);
    ASSERT_NEAR(Exp(-value) * 0x1p-31, std::exp(-value * 0x1p-26), 3e-7);
    if (value >= 1 << 19) {
      ASSERT_NEAR(Log(value) * 0x1p-26, std::log(value * 0x1p-19), 1e-6);
    }
  }
}

TEST(FixedPointTest, ShortFunctionsAreNearTheRealOnes) {
  for (int next = INT16_MIN; next <= INT16_MAX; ++next) {
    const auto value = static_cast<int16_t>(next);
    ASSERT_NEAR(Logistic(value), 32768 / (1 + std::exp(-value * 0x1p-12)), 7)
        << value;
    for (const int bits : {0, 3, 6}) {
      ASSERT_NEAR(Tanh(value, bits),
                  32768 * std::tanh(std::ldexp(value, bits - 15)), 13)
          << value << " with " << bits << " integer bits";
    }
  }
}

}  // namespace
}  // namespace qcast::fixed_point
