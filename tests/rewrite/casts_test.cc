#include "rewrite/casts.h"

#include "rewrite/finalize.h"
#include "rewrite/planner.h"
#include "rewrite/verify.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

using enum OpCode;

// FULLY_CONNECTED, SIN, RESHAPE and TANH, where every range is -1 to 1.
class CastsTest : public testing::Test {
 protected:
  CastsTest() {
    Builder b;
    Random random(1);
    const TensorId dense =
        b.Add(FULLY_CONNECTED,
              {b.Input({1, 2}), b.Constant(random.Array({2, 2})),
               b.Floats({2}, {1, 2})},
              {});
    model = original = b.Finish(
        {b.Add(TANH, {b.Add(RESHAPE, {b.Add(SIN, {dense}), b.Ints({2})})})});
  }

  Subgraph& graph() { return model.subgraphs[0]; }

  SubgraphPlan Planned(const PlanOptions& options) {
    const GraphRanges ranges(graph().tensors.size(),
                             {.chosen = {-1, 1}, .observed = {-1, 1}});
    return MakePlan(model, {ranges}, options).value().subgraphs[0];
  }

  void Fuse() {
    FuseCasts(graph());
    ConstantQuantizer quantize;
    EXPECT_OK(FoldConstantCasts(graph(), quantize));
    SimplifyCasts(graph());
    Finalize(model, original);
  }

  UniformType& TypeOf(int op, std::vector<TensorId> Operator::* side,
                      int index = 0) {
    return *graph().tensors[(graph().operators[op].*side)[index]].quantization;
  }

  Model original;
  Model model;
};

TEST_F(CastsTest, PairsAreInsertedAndThenAbsorbed) {
  InsertCasts(graph(), Planned({.keep_float = {"TANH", "RESHAPE"}}));
  EXPECT_EQ(Listing(model), R"mlir(
%0 = "quant.qcast"(%arg0) {volatile}
%1 = "quant.dcast"(%0) {volatile}
%3 = "quant.qcast"(%2) {volatile}
%4 = "quant.dcast"(%3) {volatile}
%6 = "quant.qcast"(%5) {volatile}
%7 = "quant.dcast"(%6) {volatile}
%8 = "tfl.fully_connected"(%1, %4, %7)
%9 = "quant.qcast"(%8) {volatile}
%10 = "quant.dcast"(%9) {volatile}
%11 = "tfl.sin"(%10)
%13 = "tfl.reshape"(%11, %12)
%14 = "tfl.tanh"(%13))mlir");
  Fuse();
  EXPECT_EQ(Listing(model), R"mlir(
%0 = "quant.qcast"(%arg0) {volatile}
%3 = "tfl.fully_connected"(%0, %1, %2)
%4 = "quant.dcast"(%3) {volatile}
%5 = "tfl.sin"(%4)
%7 = "tfl.reshape"(%5, %6)
%8 = "tfl.tanh"(%7))mlir");
  EXPECT_EQ(graph().operators[1].version, 4);
}

TEST_F(CastsTest, AnUnsignedInterfaceBecomesARequantize) {
  InsertCasts(graph(), Planned({.io = StorageType::UInt8()}));
  Fuse();
  EXPECT_EQ(Listing(model), R"mlir(
%0 = "tfl.quantize"(%arg0) {volatile}
%3 = "tfl.fully_connected"(%0, %1, %2)
%4 = "quant.dcast"(%3) {volatile}
%5 = "tfl.sin"(%4)
%6 = "quant.qcast"(%5) {volatile}
%8 = "tfl.reshape"(%6, %7)
%9 = "tfl.tanh"(%8)
%10 = "tfl.quantize"(%9))mlir");
}

TEST_F(CastsTest, AVolatilePairThatNothingAbsorbsVanishes) {
  SubgraphPlan plan = Planned({.keep_float = {".*"}});
  plan.operators[1].outputs[0] =
      *UniformType::PerTensor(StorageType::Int8(), 1, 0);
  InsertCasts(graph(), plan);
  EXPECT_NE(Listing(model), Listing(original));
  Fuse();
  EXPECT_EQ(Listing(model), Listing(original));
}

TEST_F(CastsTest, VerifyFindsWhatLiteRtWouldGetWrongSilently) {
  InsertCasts(graph(), Planned({}));
  Fuse();
  EXPECT_OK(Verify(model));
  const auto spoiled = [&](UniformType& type, double scale) {
    const UniformType right =
        std::exchange(type, *UniformType::PerTensor(type.storage(), scale, 0));
    absl::Status status = Verify(model);
    type = right;
    return status;
  };
  EXPECT_TRUE(
      FailsWith(spoiled(TypeOf(1, &Operator::inputs), 1), "its bias's scale"));
  EXPECT_TRUE(
      FailsWith(spoiled(TypeOf(1, &Operator::outputs), 1e-9), "too small"));
  EXPECT_TRUE(
      FailsWith(spoiled(TypeOf(5, &Operator::outputs), 1), "share one scale"));
  EXPECT_TRUE(FailsWith(spoiled(TypeOf(6, &Operator::outputs), 1),
                        "the kernel dictates"));
}

}  // namespace
}  // namespace qcast
