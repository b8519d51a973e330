#include "calibrate/statistics.h"

#include <algorithm>
#include <cmath>

#include "calibrate/estimators.h"
#include "calibrate/ranges_file.h"
#include "quant/choose.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

// Samples of very different sizes, dealt out to parts.
std::vector<Calibration> Observed(int parts) {
  Random random(3);
  std::vector<Calibration> result(
      parts, {.model_hash = "hash", .reservoir = Reservoir(5)});
  for (int index = 0; index < 60; ++index) {
    const Tensor values =
        random.Array({101}, std::pow(3.0F, static_cast<float>(index % 13 - 6)));
    Calibration& part = result[index * 7 % parts];
    ++part.samples;
    part.tensors[{0, "x"}].Observe(values.values<float>(), index, true);
    part.reservoir.Add({.index = index, .inputs = {values}});
  }
  return result;
}

std::vector<Buffer> Files(const Calibration& calibration) {
  const std::vector<OutputFile> files =
      EncodeRanges(calibration, "ranges.json").value();
  return {files.at(0).pieces[0], files.at(1).pieces[0]};
}

TEST(CalibrationTest, PartsMergeToTheWholeInAnyOrder) {
  const std::vector<Calibration> parts = Observed(4);
  const std::vector<Buffer> whole = Files(Observed(1)[0]);
  std::vector<int> order = {0, 1, 2, 3};
  do {
    Calibration merged = {.model_hash = "hash"};
    for (const int part : order) EXPECT_OK(merged.Merge(parts[part]));
    EXPECT_EQ(Files(merged), whole);
  } while (std::ranges::next_permutation(order).found);
}

TEST(CalibrationTest, TheFileLosesNothing) {
  const Calibration calibration = Observed(1)[0];
  EXPECT_OK(
      WriteFiles(EncodeRanges(calibration, TestPath("ranges.json")).value()));
  const Calibration read = LoadRanges(TestPath("ranges.json"), "hash").value();
  EXPECT_TRUE(read.tensors == calibration.tensors);
  EXPECT_EQ(Files(read), Files(calibration));
  EXPECT_TRUE(FailsWith(LoadRanges(TestPath("ranges.json"), "other").status(),
                        "another model"));
}

TEST(HistogramTest, CountsEachValueInANarrowBinThatHoldsIt) {
  for (const float value : {1.0F, -1.0F, 0.3F, -777.7F, 1e-8F, 3e8F}) {
    std::vector<float> values(1001, 0);
    std::fill_n(values.begin() + 500, 501, value);
    values.insert(values.end(), {NAN, -INFINITY});
    Histogram histogram;
    histogram.Add(values);
    const std::vector<Histogram::Bin> bins = histogram.Within(Range::All());
    ASSERT_EQ(bins.size(), 2);
    EXPECT_EQ(histogram.count(0), 500);
    const auto [low, high, count] = bins[value > 0 ? 1 : 0];
    EXPECT_EQ(count, 501);
    EXPECT_TRUE(low <= value && value <= high &&
                high - low <= std::abs(value) / 32)
        << value;
  }
}

double CountWithin(const Histogram& histogram, const Range& range) {
  double count = 0;
  for (const Histogram::Bin& bin : histogram.Within(range)) count += bin.count;
  return count;
}

TEST(HistogramTest, AShareIsFairToEachChannelAndKeepsEveryOutlier) {
  constexpr int kChannels = 512;
  std::vector<float> values = Random(7).Normal(kChannels * 400 + 5);
  for (size_t i = 40; i < values.size(); i += kChannels) values[i] = 20;
  values[1234] = 1000;
  values[77'777] = -500;
  Histogram whole;
  TensorStatistics seen;
  for (int sample = 0; sample < 100; ++sample) {
    whole.Add(values);
    seen.Observe(values, sample, /*with_histogram=*/true);
  }
  const Histogram& shares = seen.histogram;
  EXPECT_NE(shares, whole);
  EXPECT_EQ(CountWithin(shares, {900, 1100}), 100);
  EXPECT_EQ(CountWithin(shares, {-600, -400}), 100);
  for (const Range range :
       {Range{-1, 1}, Range{2, 3}, Range{-9, -3}, Range{19, 21}}) {
    EXPECT_NEAR(CountWithin(shares, range) / CountWithin(whole, range), 1, 0.15)
        << range.min;
  }
}

TEST(TensorStatisticsTest, LimitsChangeNoRange) {
  for (const float peak : {5.0F, 6.0F}) {
    for (const size_t place : {3, 4000, 9999}) {
      std::vector<float> values(10'000, 1);
      values[place] = peak;
      values[10'000 - place] = 0;
      TensorStatistics seen;
      seen.Observe(values, 0, /*with_histogram=*/false, {.limits = {0, 6}});
      EXPECT_EQ(seen.range(), (Range{0, peak})) << place;
    }
  }
}

TEST(ChannelExtremesTest, HoldsEachChannelAndZeroAtAnyWidth) {
  for (const size_t width : {1, 3, 8, 16, 31, 32, 45}) {
    for (const size_t rows : {1, 9, 300}) {
      std::vector<float> values = Random(width).Normal(width * rows);
      values[values.size() / 2] = NAN;
      ChannelExtremes expected = {std::vector<float>(width),
                                  std::vector<float>(width)};
      for (size_t i = 0; i < values.size(); ++i) {
        expected.lows[i % width] =
            std::fmin(expected.lows[i % width], values[i]);
        expected.highs[i % width] =
            std::fmax(expected.highs[i % width], values[i]);
      }
      ChannelExtremes found;
      EXPECT_TRUE(found.Add(values, width).has_nan);
      EXPECT_EQ(found, expected) << width << " " << rows;
      values[values.size() / 2] = 0.5F;
      const auto [low, high] = std::ranges::minmax(values);
      EXPECT_EQ(found.Add(values, width).range, (Range{low, high}));
    }
  }
}

double SquaredError(const std::vector<float>& values, const Range& range) {
  const UniformType type = *ChooseActivationType(range, StorageType::Int8());
  double sum = 0;
  for (const float value : values) {
    sum += std::pow(type.Dequantize(type.Quantize(value)) - value, 2);
  }
  return sum;
}

class EstimatorTest : public testing::Test {
 protected:
  Range Estimate(Estimator estimator) const {
    TensorStatistics seen;
    seen.Observe(values, 0, true);
    return EstimateRange(seen.histogram, seen.range(), estimator);
  }

  std::vector<float> values = Random(5).Normal(400'000);
};

TEST_F(EstimatorTest, MseIsNearTheBestRangeByTrial) {
  double least = INFINITY;
  for (int tenths = 30; tenths < 50; tenths += 2) {
    const float end = static_cast<float>(tenths) / 10;
    least = std::min(least, SquaredError(values, {-end, end}));
  }
  EXPECT_LT(SquaredError(values, Estimate(Estimator::kMse)), 1.02 * least);
  EXPECT_GT(SquaredError(values, Estimate(Estimator::kMinMax)), 1.15 * least);
}

TEST_F(EstimatorTest, PercentileClipsItsShare) {
  const Range range = Estimate(Estimator::kPercentile);
  EXPECT_NEAR(
      std::ranges::count_if(values, [&](float x) { return x > range.max; }), 4,
      2);
  EXPECT_NEAR(
      std::ranges::count_if(values, [&](float x) { return x < range.min; }), 4,
      2);
}

TEST_F(EstimatorTest, EntropyDropsAFarTailAndKeepsTheBody) {
  for (float& value : values) value = std::max(value, 0.0F);
  values[0] = 40;
  const Range range = Estimate(Estimator::kEntropy);
  EXPECT_EQ(range.min, 0);
  EXPECT_GT(range.max, 3);
  EXPECT_LT(range.max, 10);
}

TEST_F(EstimatorTest, NoneClipsAnEvenSpread) {
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(i % 1001) / 250 - 1;
  }
  for (const Estimator estimator :
       {Estimator::kMse, Estimator::kPercentile, Estimator::kEntropy}) {
    EXPECT_NEAR(Estimate(estimator).min, -1, 0.05);
    EXPECT_NEAR(Estimate(estimator).max, 3, 0.05);
  }
}

TEST(ForEachSampleTest, CommitsInOrderAndReportsTheEarliestFailure) {
  std::vector<Sample> samples;
  for (int i = 0; i < 500; ++i) {
    samples.push_back({.index = i, .name = absl::StrCat("sample ", i)});
  }
  SampleList list(samples);
  std::vector<int64_t> committed;
  const absl::Status status =
      ForEachSample(list, {.threads = 7}, [&]() -> Worker {
        return [&](const Sample& sample) -> absl::StatusOr<Commit> {
          if (sample.index >= 400) return Invalid("bad");
          return [&committed, index = sample.index] {
            committed.push_back(index);
          };
        };
      });
  EXPECT_EQ(status, Invalid("sample 400: bad"));
  EXPECT_EQ(committed.size(), 400);
  EXPECT_TRUE(std::ranges::is_sorted(committed));
}

}  // namespace
}  // namespace qcast
