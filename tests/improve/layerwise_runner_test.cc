#include "improve/layerwise_runner.h"

#include "tests/test_util.h"

namespace qcast {
namespace {

TEST(LayerwiseRunnerTest, EachCopyHasItsOwnState) {
  Builder b;
  Random random(1);
  const TensorId result =
      b.Add(OpCode::SVDF,
            {b.Input({1, 2}), b.Constant(random.Array({2, 2})),
             b.Constant(random.Array({2, 3})), b.Floats({2}, {0, 0}),
             b.Constant({.shape = {1, 6}, .is_variable = true})},
            {.rank = 1});
  const Program program(b.Finish({result}), Device::kCpu);
  const Sample sample = {.inputs = {random.Array({1, 2})}};
  const std::vector<float> expected = RunOnce(program.model(), sample.inputs);

  LayerwiseRunner start =
      *LayerwiseRunner::Create(program, {sample}, /*threads=*/1);
  start.Keep(result);
  EXPECT_OK(start.RunUpTo(0));
  for (int copies = 0; copies < 2; ++copies) {
    LayerwiseRunner copy = start;
    EXPECT_OK(copy.RunUpTo(1));
    const std::span<const float> values = copy.Values(result)[0].floats();
    EXPECT_EQ(std::vector(values.begin(), values.end()), expected);
  }
}

TEST(LayerwiseRunnerTest, AGraphMayEndInADenseLayer) {
  Builder b;
  Random random(1);
  const TensorId result =
      b.Add(OpCode::FULLY_CONNECTED,
            {b.Input({1, 2}), b.Constant(random.Array({3, 2})),
             b.Constant(random.Array({3}))});
  const Program program(b.Finish({result}), Device::kCpu);
  const Sample sample = {.inputs = {random.Array({1, 2})}};
  const std::vector<float> expected = RunOnce(program.model(), sample.inputs);

  LayerwiseRunner runner =
      *LayerwiseRunner::Create(program, {sample}, /*threads=*/1);
  runner.Keep(result);
  EXPECT_OK(runner.RunUpTo(1));
  const std::span<const float> values = runner.Values(result)[0].floats();
  ASSERT_EQ(values.size(), expected.size());
  for (size_t i = 0; i < values.size(); ++i)
    EXPECT_NEAR(values[i], expected[i], 1e-5);
}

}  // namespace
}  // namespace qcast
