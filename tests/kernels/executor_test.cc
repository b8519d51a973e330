#include "kernels/executor.h"

#include "tests/test_util.h"

namespace qcast {
namespace {

TEST(ExecutorTest, AChainReusesTwoBlocksAndAShortcutAThird) {
  Builder b;
  const TensorId first = b.Add(OpCode::ABS, {b.Input({2})});
  TensorId x = first;
  for (int i = 0; i < 9; ++i) x = b.Add(OpCode::NEG, {x});
  EXPECT_EQ(Program(b.Finish({x}), Device::kCpu).schedule(0).num_slots, 2);
  const Model shortcut = b.Finish({b.Add(OpCode::SUB, {x, first})});
  EXPECT_EQ(Program(shortcut, Device::kCpu).schedule(0).num_slots, 3);
  EXPECT_EQ(RunOnce(shortcut, {MakeConstant("", ElementType::FLOAT32, {2},
                                            std::vector{1.0F, -2.0F})}),
            (std::vector{-2.0F, -4.0F}));
}

TEST(ExecutorTest, FollowsChangingShapesAndReportsOnesThatDoNotFit) {
  Builder b;
  const Program program(
      b.Finish({b.Add(OpCode::FULLY_CONNECTED,
                      {b.Input({1, 2}), b.Floats({1, 2}, {1, 10})})}),
      Device::kCpu);
  Executor executor(program);
  const auto run = [&](const Shape& shape) {
    return executor.Run(0, std::vector{MakeConstant(
                               "", ElementType::FLOAT32, shape,
                               std::vector<float>(NumElements(shape), 2))});
  };
  for (const int rows : {1, 40, 3}) {
    const Tensor output = run({rows, 2}).value()[0];
    EXPECT_EQ(output.shape, (Shape{rows, 1}));
    EXPECT_EQ(output.values<float>().back(), 22);
    EXPECT_TRUE(
        FailsWith(run({1, 3}).status(),
                  "FULLY_CONNECTED 't2': weights of shape [1, 2] do not fit"));
  }
}

TEST(ExecutorTest, RunsWhatDoesNotDependOnAnUnknownOperator) {
  Builder b;
  const TensorId before = b.Add(OpCode::ABS, {b.Input({1})});
  const TensorId after = b.Add(OpCode::NEG, {b.Add(OpCode::CUSTOM, {before})});
  const TensorId beside = b.Add(OpCode::EXP, {before});
  const Program program(b.Finish({after, beside}), Device::kCpu);
  EXPECT_TRUE(
      FailsWith(program.schedule(0).obstacle, "cannot run CUSTOM 't2'"));
  std::vector<TensorId> seen;
  EXPECT_OK(
      Executor(program)
          .Run(0, std::vector{Random(1).Array({1})},
               [&](int, TensorId id, const Operand&) { seen.push_back(id); })
          .status());
  EXPECT_EQ(seen, (std::vector{0, before, beside}));
}

TEST(ExecutorTest, ConstantsArePackedOnce) {
  ConstantCache cache;
  int fills = 0;
  const auto get = [&](const char* form) {
    return cache.Get(&cache, form, 64, [&](void*) { ++fills; });
  };
  EXPECT_EQ(get("a"), get("a"));
  EXPECT_NE(get("a"), get("b"));
  EXPECT_EQ(fills, 2);
}

}  // namespace
}  // namespace qcast
