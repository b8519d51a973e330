// Calibration and Hessians in batches, and what happens when the device fails.

#include <cmath>
#include <thread>

#include "calibrate/gpu/observe.h"
#include "improve/gptq/gpu_moments.h"
#include "quant/dense.h"
#include "tests/gpu/rig.h"

namespace qcast::gpu {
namespace {

using enum OpCode;
using enum Session::Use;

const CalibratorOptions kEverything = {.with_channels = true};

Attributes Strided(int stride, int activation) {
  return {.activation = static_cast<Activation>(activation),
          .stride_h = stride,
          .stride_w = stride};
}

// It has a layer of each kind, and perhaps work for the CPU between them.
Model Network(bool bounces = false, int size = 8) {
  Random random(3);
  Builder b;
  const auto layer = [&](OpCode code, TensorId x, const Shape& filter,
                         const Attributes& attributes) {
    const int outputs = filter[code == DEPTHWISE_CONV_2D ? 3 : 0];
    return b.Add(code,
                 {x, b.Constant(random.Array(filter, 0.2F)),
                  b.Constant(random.Array({outputs}, 0.2F))},
                 attributes);
  };
  TensorId x = b.Input({1, size, size, 3});
  x = layer(CONV_2D, x, {6, 3, 3, 3}, Strided(2, 1));
  TensorId y = layer(DEPTHWISE_CONV_2D, x, {1, 3, 3, 6}, Strided(1, 3));
  if (bounces) y = b.Add(CUMSUM, {y, b.Ints({3})});
  y = layer(CONV_2D, y, {6, 2, 3, 3}, Strided(1, 1));
  x = layer(CONV_2D, b.Add(ADD, {x, y}), {5, 1, 1, 6}, Strided(1, 0));
  if (bounces) x = b.Add(MUL, {b.Add(CUMSUM, {x, b.Ints({1})}), x});
  x = b.Add(MEAN, {x, b.Ints({1, 2})});
  return b.Finish({layer(FULLY_CONNECTED, x, {4, 5}, {})});
}

class GpuJobTest : public testing::Test {
 protected:
  void Use(const Model& model, int count) {
    program_.emplace(model, Device::kCpu);
    samples_ = RandomSamples(model, count);
  }

  // Enough for any number of cores to lose against a free device.
  static int Many() {
    return 16 * static_cast<int>(std::thread::hardware_concurrency());
  }

  absl::StatusOr<std::optional<Calibration>> OnGpu(
      Session& session, const CalibratorOptions& options = kEverything) {
    return TryToObserve(session, *program_, OpenerOf(samples_), options);
  }

  absl::StatusOr<Calibration> OnCpu() {
    SampleList list(samples_);
    return Observe(*program_, list, kEverything);
  }

  void ExpectTheCpusRanges(Session& session) {
    const auto actual = OnGpu(session);
    ASSERT_TRUE(actual.ok() && actual->has_value()) << actual.status();
    const Calibration expected = *OnCpu();
    ASSERT_EQ((*actual)->tensors.size(), expected.tensors.size());
    for (const auto& [key, wanted] : expected.tensors) {
      SCOPED_TRACE(key.name);
      const TensorStatistics& got = (*actual)->tensors.at(key);
      const float tolerance = 1e-5F * wanted.range().magnitude();
      EXPECT_NEAR(got.range().min, wanted.range().min, tolerance);
      EXPECT_NEAR(got.range().max, wanted.range().max, tolerance);
      ASSERT_EQ(got.channels.size(), wanted.channels.size());
      for (size_t c = 0; c < wanted.channels.size(); ++c) {
        EXPECT_NEAR(got.channels[c].width(), wanted.channels[c].width(),
                    2 * tolerance);
      }
      int64_t surplus = 0;
      for (int bin = -Histogram::kLastBin; bin <= Histogram::kLastBin; ++bin) {
        surplus += static_cast<int64_t>(got.histogram.count(bin) -
                                        wanted.histogram.count(bin));
        ASSERT_LE(std::abs(surplus), 3) << "up to bin " << bin;
      }
      EXPECT_EQ(surplus, 0);
    }
    EXPECT_EQ((*actual)->samples, expected.samples);
    EXPECT_TRUE(std::ranges::equal((*actual)->reservoir.samples(),
                                   expected.reservoir.samples(), {},
                                   &Sample::index, &Sample::index));
  }

  void ExpectTheCpusMoments(Session& session) {
    std::array<std::vector<SamplePeaks>, 2> peaks;
    const auto keep = [&](int device) -> MomentOptions {
      return {[&peaks, device](const SamplePeaks& own) {
        peaks[device].push_back(own);
      }};
    };
    const auto actual =
        MeasureMoments(*program_, samples_, 1, &session, keep(0));
    ASSERT_TRUE(actual.ok()) << actual.status();
    ASSERT_FALSE(session.worked_on().empty());
    const GraphMoments expected =
        *MeasureMoments(*program_, samples_, 1, keep(1));
    ASSERT_FALSE(expected.empty());
    const auto expect_near = [](const std::vector<float>& got,
                                const std::vector<float>& wanted) {
      ASSERT_EQ(got.size(), wanted.size());
      const float tolerance = 1e-4F * FindExtremes(wanted).range.magnitude();
      for (size_t i = 0; i < got.size(); ++i) {
        ASSERT_NEAR(got[i], wanted[i], tolerance) << "at " << i;
      }
    };
    ASSERT_EQ(peaks[0].size(), samples_.size());
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
      ASSERT_GT(peaks[1][sample].back().size(), 0);
      for (size_t id = 0; id < peaks[1][sample].size(); ++id) {
        const auto ends = [&](int device) {
          std::vector<float> all = peaks[device][sample][id].lows;
          std::ranges::copy(peaks[device][sample][id].highs,
                            std::back_inserter(all));
          return all;
        };
        expect_near(ends(0), ends(1));
      }
    }
    for (const auto& [id, wanted] : expected) {
      SCOPED_TRACE(id);
      const LayerMoments& got = actual->at(id);
      for (const auto list :
           {&LayerMoments::sums, &LayerMoments::rows,
            &LayerMoments::active_sums, &LayerMoments::active_rows}) {
        expect_near(got.*list, wanted.*list);
      }
      for (size_t i = 0; i < wanted.blocks.size(); ++i) {
        expect_near(got.blocks[i].products, wanted.blocks[i].products);
      }
    }
  }

  void Spoil(int sample, size_t position, float value) {
    Tensor& input = samples_[sample].inputs[0];
    std::vector<float> values(input.values<float>().begin(),
                              input.values<float>().end());
    values[position] = value;
    input.data = Buffer::Own(values);
  }

  static std::string Warnings(Session& session) {
    std::vector<std::string> warnings;
    session.MoveWarningsTo(warnings);
    return warnings.size() == 1 ? warnings[0] : absl::StrCat(warnings.size());
  }

  std::optional<Program> program_;
  std::vector<Sample> samples_;
  TestGpu device_;
};

// These run on a real GPU too.

TEST_F(GpuJobTest, ObserversCountExactlyAsTheCpusDo) {
  Builder b;
  const TensorId x = b.Add(TRANSPOSE, {b.Input({37, 5}), b.Ints({1, 0})});
  Use(b.Finish({b.Add(SLICE, {x, b.Ints({0, 1}), b.Ints({-1, -1})})}), 300);
  int sample = 0;
  for (const float odd : {NAN, INFINITY, -1e31F, 1e20F, -1e-20F, 0.0F, -0.0F}) {
    Spoil(sample += 41, 2, odd);
  }
  Session session(kAlways, OpenAnyGpu());
  const auto actual = OnGpu(session);
  ASSERT_TRUE(actual.ok() && actual->has_value()) << actual.status();
  EXPECT_TRUE((*actual)->tensors == OnCpu()->tensors);
}

TEST_F(GpuJobTest, CalibratesInBatches) {
  for (const int count : {1, 2, 300}) {
    Use(Network(), count);
    Session session(kAlways, OpenAnyGpu());
    ExpectTheCpusRanges(session);
  }
}

TEST_F(GpuJobTest, HandsOperatorsThatItLacksToTheCpu) {
  Use(Network(/*bounces=*/true), 300);
  Session session(kAlways, OpenAnyGpu());
  ExpectTheCpusRanges(session);
}

TEST_F(GpuJobTest, HandsSamplesOfAnotherShapeToTheCpu) {
  Use(Network(), 20);
  for (const int i : {1, 7, 19}) {
    samples_[i].inputs = {Random(i).Array({1, 5, i + 4, 3}, 3)};
  }
  Session session(kAlways, OpenAnyGpu());
  ExpectTheCpusRanges(session);
}

TEST_F(GpuJobTest, GivesTheSameTotalsAtAnyNumberOfThreads) {
  Use(Network(), 150);
  Session session(kAlways, OpenAnyGpu());
  EXPECT_TRUE((*OnGpu(session, {.parallel = {.threads = 1}}))->tensors ==
              (*OnGpu(session, {.parallel = {.threads = 5}}))->tensors);
}

TEST_F(GpuJobTest, SumsTheHessians) {
  for (const bool bounces : {false, true}) {
    Use(Network(bounces), 140);
    Session session(kAlways, OpenAnyGpu());
    ExpectTheCpusMoments(session);
  }
}

TEST_F(GpuJobTest, SumsTheBlocksOfAWideLayer) {
  Builder b;
  Use(b.Finish({b.Add(CONV_2D,
                      {b.Input({1, 2, 2, 2 * 1031}),
                       b.Constant(Random(1).Array({4, 1, 1, 1031}, 0.03F))},
                      Strided(1, 0))}),
      2);
  Session session(kAlways, OpenAnyGpu());
  ExpectTheCpusMoments(session);
}

TEST_F(GpuJobTest, GivesTheCpusErrorForANan) {
  Builder b;
  Use(b.Finish({b.Add(NEG, {b.Input({9})})}), 300);
  Spoil(200, 4, NAN);
  Session session(kAlways, OpenAnyGpu());
  EXPECT_TRUE(FailsWith(OnGpu(session).status(), "sample 200: the float"));
  EXPECT_EQ(OnGpu(session).status(), OnCpu().status());
}

TEST_F(GpuJobTest, GivesTheCpusErrorForABadIndex) {
  Builder b;
  const TensorId ids = Typed(b, b.Input({2}), ElementType::INT32);
  Use(b.Finish({b.Add(GATHER, {b.Constant(Random(1).Array({3, 4})), ids})}),
      300);
  samples_[130].inputs[0].data = Buffer::Own(std::vector{1, 1 << 30});
  Session session(kAlways, OpenAnyGpu());
  EXPECT_TRUE(FailsWith(OnGpu(session).status(), "sample 130: GATHER"));
  EXPECT_EQ(OnGpu(session).status(), OnCpu().status());
}

// These need the stand-in.

TEST_F(GpuJobTest, SendsWeightsOnceAndFetchesOnlyTotals) {
  Use(Network(false, 16), 384);
  size_t weights = 0;
  for (const Tensor& tensor : program_->model().subgraphs[0].tensors) {
    if (tensor.is_float()) weights += tensor.data.size();
  }
  Session session(kAlways, OpenTestGpu(device_));
  EXPECT_OK(OnGpu(session, {.with_histograms = false}).status());
  EXPECT_EQ(device_.pageable_bytes, weights);
  // Two layers call cuDNN, in three batches of the check and of the job.
  EXPECT_EQ(device_.convolutions, 2 * (3 + 3));
  EXPECT_EQ(device_.overlapping_uploads, 2 + 2);
  EXPECT_LT(device_.downloaded_bytes, (3 + 3) * 128 * 150);
}

TEST_F(GpuJobTest, HalvesTheBatchUntilItFits) {
  Use(Network(), 300);
  device_.capacity = 400'000;
  Session session(kAlways, OpenTestGpu(device_));
  ExpectTheCpusRanges(session);
  const int64_t refusals = device_.refused_allocations;
  EXPECT_GE(refusals, 2);
  device_.capacity = 100'000;
  ExpectTheCpusMoments(session);
  EXPECT_GT(device_.refused_allocations, refusals);
}

TEST_F(GpuJobTest, SurvivesEveryLimitOnMemory) {
  Use(Network(/*bounces=*/true), 4);
  int failures = 0;
  for (size_t capacity = 0; capacity < 20'000; capacity += 397) {
    TestGpu device = {.capacity = capacity};
    {
      Session session(kAlways, OpenTestGpu(device));
      const auto result = OnGpu(session, {.with_histograms = false});
      if (!result.ok()) {
        EXPECT_TRUE(FailsWith(result.status(), "out of memory"));
        ++failures;
      }
    }
    EXPECT_EQ(device.allocated_bytes, 0);
  }
  EXPECT_GT(failures, 5);
  EXPECT_LT(failures, 45);
}

TEST_F(GpuJobTest, LeavesASmallJobToTheCpuInSilence) {
  Use(Network(), 2);
  Session session(kIfFaster, OpenTestGpu(device_));
  EXPECT_FALSE(OnGpu(session)->has_value());
  EXPECT_EQ(device_.launches, 0);
  EXPECT_EQ(Warnings(session), "0");
  Use(Network(), Many());
  EXPECT_TRUE(OnGpu(session)->has_value());
}

TEST_F(GpuJobTest, DistrustsADeviceThatDisagreesWithTheCpu) {
  Use(Network(), Many());
  device_.convolution_factor = 1.003F;
  Session session(kIfFaster, OpenTestGpu(device_));
  EXPECT_FALSE(OnGpu(session)->has_value());
  EXPECT_EQ(Warnings(session),
            "cannot use the GPU: it disagrees with the CPU on the values of "
            "'t3'. The CPU did the work instead.");
  const int64_t launches = device_.launches;
  EXPECT_OK(MeasureMoments(*program_, samples_, 1, &session).status());
  EXPECT_EQ(device_.launches, launches);

  Session required(kAlways, OpenTestGpu(device_));
  EXPECT_TRUE(FailsWith(OnGpu(required).status(), "Use --device cpu"));
  Use(Network(), 1);
  EXPECT_TRUE(FailsWith(OnGpu(required, {}).status(), "disagrees"));
}

TEST_F(GpuJobTest, DistrustsADeviceThatErrsAfterItsFirstBatches) {
  Use(Network(), 20);
  for (const int64_t batches : {1, 2}) {
    TestGpu device = {.convolution_factor = 1.01F,
                      .right_convolutions = 2 * batches};
    Session session(kAlways, OpenTestGpu(device));
    EXPECT_TRUE(FailsWith(OnGpu(session, {}).status(), "disagrees")) << batches;
  }
  TestGpu device = {.convolution_factor = 1.5F, .right_convolutions = 2};
  Session session(kAlways, OpenTestGpu(device));
  EXPECT_TRUE(
      FailsWith(MeasureMoments(*program_, samples_, 1, &session).status(),
                "on the Hessian of"));
}

TEST_F(GpuJobTest, DistrustsWrongHessians) {
  Use(Network(), Many());
  device_.sum_factor = 1.1F;
  Session session(kIfFaster, OpenTestGpu(device_));
  const auto moments = MeasureMoments(*program_, samples_, 1, &session);
  EXPECT_NE(Warnings(session).find("on the Hessian of"), std::string::npos);
  EXPECT_EQ(moments->begin()->second.blocks[0].products,
            MeasureMoments(*program_, samples_, 1)
                ->begin()
                ->second.blocks[0]
                .products);
}

TEST_F(GpuJobTest, FallsBackWhereverTheDeviceFails) {
  Use(Network(/*bounces=*/true), std::max(Many(), 130));
  Session healthy(kIfFaster, OpenTestGpu(device_));
  ASSERT_TRUE(OnGpu(healthy)->has_value());
  for (int64_t last = device_.launches - 1; last >= 0; last -= 17) {
    TestGpu device = {.launches_until_failure = last};
    Session session(kIfFaster, OpenTestGpu(device));
    const auto result = OnGpu(session);
    ASSERT_TRUE(result.ok() && !result->has_value()) << last;
    EXPECT_NE(Warnings(session).find("fell off the bus"), std::string::npos);
  }
}

}  // namespace
}  // namespace qcast::gpu
