// Every tuned kernel against its reference, on seeded random shapes and on each
// instruction set that this processor has.

#include <hwy/targets.h>

#include <cmath>
#include <deque>

#include "formats/mlir/mlir_text.h"
#include "kernels/cpu/kernels.h"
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

}  // namespace
}  // namespace qcast
