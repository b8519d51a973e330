// Every tuned kernel against its reference, on seeded random shapes and on each
// instruction set that this processor has.

#include <hwy/targets.h>

#include <cmath>
#include <deque>

#include "calibrate/statistics.h"
#include "formats/mlir/mlir_text.h"
#include "kernels/cpu/kernels.h"
#include "kernels/executor.h"
#include "tests/kernels/random_case.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

// A node that the tuned path declines would be compared with itself.
bool IsTuned(const Subgraph& graph,
             Kernel (*prepare)(const Node&, Workspace&) = cpu::Prepare) {
  std::deque<Operand> operands;
  Node node = {.op = &graph.operators.front()};
  for (const TensorId id : node.op->inputs) {
    node.inputs.push_back(
        &operands.emplace_back(Operand::Of(graph.tensors[id])));
  }
  node.outputs = {
      &operands.emplace_back(Operand::Of(graph.tensors[graph.outputs[0]]))};
  ConstantCache constants;
  Workspace workspace = {Device::kCpu, constants};
  return prepare(node, workspace) != nullptr;
}

class TunedKernelTest : public testing::TestWithParam<OpCode> {
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(TunedKernelTest, MatchesTheReference) {
  constexpr uint32_t kCases = 60;
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  uint32_t tuned = 0;
  for (uint32_t seed = 0; seed < kCases; ++seed) {
    const RandomCase test(GetParam(), seed);
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToMlir(test.model())));
    tuned += IsTuned(test.model().subgraphs[0]) ? 1 : 0;
    const std::vector<float> expected =
        RunOnce(test.model(), test.inputs(), /*tuned=*/false);
    ASSERT_FALSE(expected.empty());
    for (const int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      const std::vector<float> actual = RunOnce(test.model(), test.inputs());
      ASSERT_EQ(actual.size(), expected.size());
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], 2e-5 * (1 + std::abs(expected[i])))
            << hwy::TargetName(target) << " at " << i;
      }
    }
  }
  EXPECT_GE(tuned, kCases * 3 / 4);
}

INSTANTIATE_TEST_SUITE_P(All, TunedKernelTest,
                         testing::ValuesIn(cpu::TunedOperators()),
                         [](const auto& test) {
                           return Operator{.code = test.param}.name();
                         });

// What calibration makes of the first operator's result.
struct FirstResult {
  TensorStatistics statistics;
  bool is_number = true;
  bool had_extremes = false;
};

FirstResult ObserveFirst(Model model, const std::vector<Tensor>& inputs,
                         bool finds_extremes) {
  Subgraph& graph = model.subgraphs[0];
  const TensorId result = graph.operators[0].outputs[0];
  graph.outputs = {graph.inputs[0]};  // An output never gets extremes.
  const Program program(std::move(model), Device::kCpu);
  FirstResult seen;
  const Observer observer = [&](int, TensorId id, const Operand& operand) {
    if (id != result) return;
    seen.had_extremes = !operand.extremes.empty();
    seen.is_number = seen.statistics.Observe(
        operand.floats(), /*sample=*/9999, /*with_histogram=*/true,
        {.width = static_cast<size_t>(operand.shape.back()),
         .extremes = operand.extremes});
  };
  EXPECT_TRUE(Executor(program, finds_extremes).Run(0, inputs, observer).ok());
  return seen;
}

using ExtremesTest = TunedKernelTest;

TEST_P(ExtremesTest, AKernelsOwnGiveTheSameStatistics) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    int found = 0;
    for (uint32_t seed = 0; seed < 60; ++seed) {
      const RandomCase test(GetParam(), seed);
      const FirstResult fused = ObserveFirst(test.model(), test.inputs(), true);
      const FirstResult plain =
          ObserveFirst(test.model(), test.inputs(), false);
      found += fused.had_extremes ? 1 : 0;
      ASSERT_FALSE(plain.had_extremes);
      ASSERT_EQ(fused.statistics, plain.statistics)
          << hwy::TargetName(target) << ", seed " << seed;
    }
    EXPECT_GE(found, 10);
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, ExtremesTest,
                         testing::Values(OpCode::CONV_2D,
                                         OpCode::DEPTHWISE_CONV_2D,
                                         OpCode::FULLY_CONNECTED));

class ConvolutionTest : public testing::Test {
 protected:
  static Model Convolution(const Shape& image, int outputs,
                           const Attributes& attributes, Random& random) {
    Builder b;
    return b.Finish(
        {b.Add(OpCode::CONV_2D,
               {b.Input(image),
                b.Constant(random.Array({outputs, 3, 3, image[3]}, 0.1F)),
                b.Constant(random.Array({outputs}))},
               attributes)});
  }

  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  const std::vector<int64_t> targets_ = hwy::SupportedAndGeneratedTargets();
};

TEST_F(ConvolutionTest, WinogradMatchesTheReference) {
  for (uint32_t seed = 0; seed < 8; ++seed) {
    Random random(seed);
    const Shape image = {random.Between(1, 2), random.Between(12, 17),
                         random.Pick({10, 12, 13, 27}),
                         random.Pick({16, 17, 24})};
    const Model model =
        Convolution(image, random.Pick({16, 19, 40, 70}),
                    {.activation = static_cast<Activation>(seed % 4),
                     .padding = static_cast<Padding>(seed / 4),
                     .stride_h = 1,
                     .stride_w = 1},
                    random);
    ASSERT_TRUE(IsTuned(model.subgraphs[0], cpu::PrepareWinograd)) << seed;
    const std::vector inputs = {random.Array(image)};
    const std::vector<float> expected = RunOnce(model, inputs, /*tuned=*/false);
    for (const int64_t target : targets_) {
      hwy::SetSupportedTargetsForTest(target);
      const std::vector<float> actual = RunOnce(model, inputs);
      ASSERT_EQ(actual.size(), expected.size());
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_NEAR(actual[i], expected[i], 2e-5 * (1 + std::abs(expected[i])))
            << hwy::TargetName(target) << ", seed " << seed << " at " << i;
      }
    }
  }
}

// Calibration looks for it, to refuse the sample.
TEST_F(ConvolutionTest, PassesANanOn) {
  Random random(1);
  for (const Shape& image : {Shape{1, 3, 3, 4}, Shape{1, 12, 12, 16}}) {
    const Model model = Convolution(
        image, 16,
        {.activation = Activation::RELU6, .stride_h = 1, .stride_w = 1},
        random);
    std::vector<float> values(NumElements(image));
    values[0] = NAN;
    for (const int64_t target : targets_) {
      hwy::SetSupportedTargetsForTest(target);
      EXPECT_TRUE(std::isnan(RunOnce(
          model, {MakeConstant("", ElementType::FLOAT32, image, values)})[0]))
          << hwy::TargetName(target);
    }
  }
}

TEST_F(ConvolutionTest, ItsExtremesHideNoNanChannelAndNoSentinel) {
  Random random(2);
  const Shape image = {1, 5, 5, 4};
  const Model model =
      Convolution(image, 16, {.stride_h = 1, .stride_w = 1}, random);
  for (const int64_t target : targets_) {
    hwy::SetSupportedTargetsForTest(target);
    for (const float odd : {NAN, INFINITY, -1e38F}) {
      for (const int64_t count : {int64_t{1}, NumElements(image)}) {
        std::vector<float> values = random.Normal(NumElements(image));
        std::fill_n(values.rbegin(), count, odd);
        const std::vector inputs = {
            MakeConstant("", ElementType::FLOAT32, image, values)};
        const FirstResult fused = ObserveFirst(model, inputs, true);
        const FirstResult plain = ObserveFirst(model, inputs, false);
        EXPECT_EQ(fused.statistics, plain.statistics) << odd << " " << count;
        EXPECT_TRUE(count == 1 || fused.is_number == plain.is_number) << odd;
      }
    }
  }
}

}  // namespace
}  // namespace qcast
