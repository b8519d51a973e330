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
bool IsTuned(const Subgraph& graph) {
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
  return cpu::Prepare(node, workspace) != nullptr;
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

}  // namespace
}  // namespace qcast
