// The tuned int8 layers against whole sums from the float reference, on seeded
// random shapes and on each instruction set that this processor has.

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "formats/mlir/mlir_text.h"
#include "kernels/cpu/kernels.h"
#include "kernels/reference/kernels.h"
#include "tests/kernels/random_case.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

constexpr int kInputZero = -77;
constexpr int kOutputZero = 9;

// One operator twice: on random codes, and on their steps as floats.
class Int8Case {
 public:
  Int8Case(const Subgraph& graph, uint32_t seed)
      : op_(graph.operators.front()), random_(seed) {
    op_.attributes.activation = Activation::NONE;
    AddInput<int8_t>(graph.tensors[op_.inputs[0]], kInputZero);
    operands_.front().quantization = &input_type_;
    AddInput<int8_t>(graph.tensors[op_.inputs[1]], 0);
    if (op_.inputs.size() > 2)
      AddInput<int32_t>(graph.tensors[op_.inputs[2]], 0);
    const Shape& shape = graph.tensors[op_.outputs[0]].shape;
    codes_.outputs = {Add<int8_t>(shape)};
    codes_.outputs[0]->quantization = &output_type_;
    steps_.outputs = {Add<float>(shape)};
    for (int c = 0; c < shape.back(); ++c) {
      rescaling_.factors.push_back(
          1.0F / static_cast<float>(random_.Between(256, 1024)));
    }
  }

  std::vector<int> Expected() const {
    EXPECT_OK(reference::FindKernel(op_.code)(steps_));
    std::vector<int> codes;
    for (const float sum : steps_.output().floats()) {
      const float factor =
          rescaling_.factors[codes.size() % rescaling_.factors.size()];
      codes.push_back(static_cast<int>(std::nearbyint(
                          rescaling_.steps.Clamp(sum * factor))) +
                      kOutputZero);
    }
    return codes;
  }

  // Empty if the kernels decline.
  std::vector<int> Actual() const {
    ConstantCache constants;
    Workspace workspace = {Device::kCpu, constants};
    const Kernel kernel =
        op_.code == OpCode::DEPTHWISE_CONV_2D
            ? cpu::PrepareInt8Depthwise(codes_, rescaling_, workspace)
            : cpu::PrepareInt8Direct(codes_, rescaling_, workspace);
    if (!kernel) return {};
    const std::span codes(codes_.output().as<int8_t>(), codes_.output().size());
    std::ranges::fill(codes, 0);
    EXPECT_OK(kernel(codes_));
    return {codes.begin(), codes.end()};
  }

 private:
  template <typename T>
  Operand* Add(const Shape& shape) {
    memory_.emplace_back(NumElements(shape) * sizeof(T));
    return &operands_.emplace_back(Operand{
        .shape = shape, .data = memory_.back().data(), .is_constant = true});
  }

  template <typename Code>
  void AddInput(const Tensor& tensor, int zero_point) {
    const Operand* codes = codes_.inputs.emplace_back(Add<Code>(tensor.shape));
    const Operand* steps = steps_.inputs.emplace_back(Add<float>(tensor.shape));
    for (int64_t i = 0; i < codes->size(); ++i) {
      const int code = random_.Between(-128, 127);
      codes->as<Code>()[i] = static_cast<Code>(code);
      steps->floats()[i] = static_cast<float>(code - zero_point);
    }
  }

  Operator op_;
  Random random_;
  UniformType input_type_ =
      *UniformType::PerTensor(StorageType::Int8(), 1, kInputZero);
  UniformType output_type_ =
      *UniformType::PerTensor(StorageType::Int8(), 1, kOutputZero);
  cpu::Rescaling rescaling_ = {.steps = {-120, 110}};
  std::deque<std::vector<char>> memory_;
  std::deque<Operand> operands_;
  Node codes_ = {.op = &op_};
  Node steps_ = {.op = &op_};
};

class Int8KernelTest : public testing::TestWithParam<OpCode> {
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(Int8KernelTest, GivesTheRoundedWholeSums) {
  constexpr uint32_t kCases = 80;
  const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  uint32_t taken = 0;
  for (uint32_t seed = 0; seed < kCases; ++seed) {
    const RandomCase shapes(GetParam(), seed);
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToMlir(shapes.model())));
    const Int8Case test(shapes.model().subgraphs[0], seed);
    const std::vector<int> expected = test.Expected();
    for (const int64_t target : targets) {
      hwy::SetSupportedTargetsForTest(target);
      const std::vector<int> actual = test.Actual();
      if (actual.empty()) continue;
      taken += target == targets[0] ? 1 : 0;
      ASSERT_EQ(actual, expected) << hwy::TargetName(target);
    }
  }
  EXPECT_GE(taken, kCases / 3);
}

INSTANTIATE_TEST_SUITE_P(All, Int8KernelTest,
                         testing::Values(OpCode::CONV_2D,
                                         OpCode::DEPTHWISE_CONV_2D,
                                         OpCode::FULLY_CONNECTED),
                         [](const auto& test) {
                           return Operator{.code = test.param}.name();
                         });

}  // namespace
}  // namespace qcast
