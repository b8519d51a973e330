#include "quant/runs.h"

#include <cmath>

#include "hwy/targets.h"
#include "quant/float16.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

StorageType Signed(int bits) {
  return StorageType::Create(bits, /*is_signed=*/true).value();
}

double RunsError(std::span<const float> values, const RunFormat& format,
                 std::span<const float> scales) {
  std::vector<int8_t> codes(values.size());
  QuantizeRuns(values, format, scales, codes.data());
  double sum = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const float scale = scales[i / format.length];
    sum += std::pow(values[i] - static_cast<float>(codes[i]) * scale, 2);
  }
  return sum;
}

void CheckRuns(Random& random) {
  constexpr int64_t kRuns = 6;
  const RunFormat format = {Signed(random.Pick({2, 4})), random.Between(1, 70)};
  std::vector<float> values = random.Normal(kRuns * format.length);
  std::vector<float> scales(kRuns);
  ASSERT_TRUE(CoverRuns(values, format, scales));
  std::vector<int8_t> codes(values.size());
  QuantizeRuns(values, format, scales, codes.data());
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(codes[i], std::nearbyint(values[i] / scales[i / format.length]));
  }
  const double covering = RunsError(values, format, scales);
  SearchRuns(values, format, {}, scales);
  EXPECT_LE(RunsError(values, format, scales), covering * 1.0001 + 1e-10);

  values[random.Between(0, static_cast<int>(values.size()) - 1)] = NAN;
  EXPECT_FALSE(CoverRuns(values, format, scales));
}

TEST(RunsTest, EveryInstructionSetCoversRoundsAndSearches) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    Random random(1);
    for (int trial = 0; trial < 50; ++trial) CheckRuns(random);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(RunsTest, ASearchFavoursImportantColumns) {
  const RunFormat format = {Signed(4), 2};
  const std::vector<float> values = {7, 1.5F};
  std::vector<float> scale = {1};
  SearchRuns(values, format, std::vector<float>{1e-6F, 1}, scale);
  EXPECT_NEAR(std::remainder(values[1], scale[0]), 0, 0.03);
}

TEST(RunsTest, BlockScalesSurviveBothHalfFormats) {
  for (int exponent = -400; exponent < 200; ++exponent) {
    const float scale =
        StorableBlockScale(std::exp2(static_cast<float>(exponent) / 9));
    EXPECT_GT(scale, 0);
    EXPECT_EQ(FromFloat16(ToFloat16(scale)), scale);
    EXPECT_EQ(std::bit_cast<uint32_t>(scale) & 0xFFFF, 0);
  }
}

TEST(RunsTest, TheFirstCodeTakesTheLowestBits) {
  const std::vector<int8_t> codes = {1, -2, 0, -1, 1};
  for (const auto& [bits, bytes] :
       {std::pair<int, std::vector<uint8_t>>(4, {0xE1, 0xF0, 0x01}),
        {2, {0xC9, 0x01}}}) {
    std::vector<uint8_t> packed(bytes.size());
    PackCodes(codes, bits, packed.data());
    EXPECT_EQ(packed, bytes);
    std::vector<int8_t> unpacked(codes.size());
    UnpackCodes(packed.data(), Signed(bits), unpacked);
    EXPECT_EQ(unpacked, codes);
  }
}

}  // namespace
}  // namespace qcast
