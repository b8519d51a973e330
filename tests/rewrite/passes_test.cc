// Each pass on a graph that it changes, and on one that it must leave alone.

#include "rewrite/passes.h"

#include <cmath>
#include <functional>

#include "formats/mlir/mlir_text.h"
#include "formats/mlir/reader.h"
#include "ir/control_flow.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

using enum OpCode;

class PassTest : public testing::Test {
 protected:
  using Pass = std::function<void(Model&)>;

  static Pass On(const std::function<void(Subgraph&)>& pass) {
    return [pass](Model& model) { pass(model.subgraphs[0]); };
  }

  // Also checks that the results stay.
  void Expect(const Pass& pass, Model model, const std::string& before,
              const std::string& after) {
    EXPECT_EQ(Listing(model), before);
    std::vector<Tensor> inputs;
    for (const TensorId id : model.subgraphs[0].inputs) {
      inputs.push_back(random.Array(model.subgraphs[0].tensors[id].shape, 4));
    }
    const std::vector<float> expected = RunOnce(model, inputs);
    pass(model);
    EXPECT_EQ(Listing(model), after);
    EXPECT_OK(CheckStructure(model));
    const std::vector<float> actual = RunOnce(model, inputs);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_NEAR(actual[i], expected[i], 1e-4);
    }
    b = {};
  }

  void ExpectNoChange(const Pass& pass, Model model) {
    const std::string before = ToMlir(model);
    pass(model);
    EXPECT_EQ(ToMlir(model), before);
    b = {};
  }

  TensorId Dense(int activation = 0) {
    return b.Add(FULLY_CONNECTED,
                 {b.Input({2, 3}), b.Constant(random.Array({3, 3}))},
                 {.activation = static_cast<Activation>(activation)});
  }

  TensorId PaddedConvolution(int before, int after) {
    const TensorId padded = b.Add(
        PAD, {b.Input({1, 6, 6, 1}),
              b.Ints({0, 0, before, after, before, after, 0, 0}, {4, 2})});
    return b.Add(CONV_2D, {padded, b.Constant(random.Array({1, 3, 3, 1}))},
                 {.padding = Padding::VALID, .stride_h = 2, .stride_w = 2});
  }

  TensorId Pool(int size) {
    return b.Add(AVERAGE_POOL_2D, {b.Input({1, 4, 4, 2})},
                 {.padding = Padding::VALID,
                  .stride_h = 4,
                  .stride_w = 4,
                  .filter_height = size,
                  .filter_width = size});
  }

  Model Composite(OpCode inner) {
    Builder callee;
    const Model decomposition = callee.Finish(
        {callee.Add(inner, {callee.Input({5})}, {.approximate = true})});
    Model model = b.Finish(
        {b.Add(STABLEHLO_COMPOSITE, {b.Input({5})},
               {.decomposition_subgraph_index = 1, .name = "odml.gelu"})});
    model.subgraphs.push_back(decomposition.subgraphs[0]);
    return model;
  }

  // Doubles x while it is below 100, with a factor that the loop carries.
  Model Loop(bool changes_factor) {
    Builder test;
    const TensorId small = test.Add(
        LESS, {test.Add(ABS, {test.Input({1})}), test.Floats({1}, {100})});
    test.graph.tensors[small].type = ElementType::BOOL;
    test.Input({1});
    Builder body;
    const TensorId x = body.Input({1});
    const TensorId factor = body.Input({1});
    const TensorId product = body.Add(MUL, {x, factor});
    const TensorId result =
        b.Add(WHILE, {b.Input({1}), b.Floats({1}, {2})},
              {.cond_subgraph_index = 1, .body_subgraph_index = 2});
    b.graph.operators[0].outputs.push_back(b.Constant({.shape = {1}}));
    return {
        .subgraphs = {
            b.Finish({result}).subgraphs[0], test.Finish({small}).subgraphs[0],
            body.Finish({product, changes_factor ? x : factor}).subgraphs[0]}};
  }

  Builder b;
  Random random{1};
};

TEST_F(PassTest, FoldConstants) {
  Expect(On(FoldConstants),
         b.Finish(
             {b.Add(ADD, {b.Input({2}), b.Add(NEG, {b.Floats({2}, {1, 2})})})}),
         R"mlir(
%1 = "tfl.neg"(%0)
%2 = "tfl.add"(%arg0, %1))mlir",
         R"mlir(
%1 = "tfl.add"(%arg0, %0))mlir");
  // The file would grow.
  ExpectNoChange(
      On(FoldConstants),
      b.Finish({b.Add(ADD, {b.Input({1}), b.Add(TILE, {b.Floats({1}, {1}),
                                                       b.Ints({9999})})})}));
}

TEST_F(PassTest, RemoveIdentities) {
  const TensorId same = b.Add(
      RESHAPE,
      {b.Add(MUL, {b.Input({2, 3}), b.Floats({}, {1})}), b.Ints({2, -1})});
  Expect(On(RemoveIdentities), b.Finish({b.Add(ABS, {same})}), R"mlir(
%1 = "tfl.mul"(%arg0, %0)
%3 = "tfl.reshape"(%1, %2)
%4 = "tfl.abs"(%3))mlir",
         R"mlir(
%0 = "tfl.abs"(%arg0))mlir");
  // Adding these zeros broadcasts.
  ExpectNoChange(
      On(RemoveIdentities),
      b.Finish(
          {b.Add(ABS, {b.Add(ADD, {b.Input({1}), b.Floats({2}, {0, 0})})})}));
  const TensorId dynamic = b.Input({1, 3});
  b.graph.tensors[dynamic].shape_signature = {-1, -1};
  ExpectNoChange(
      On(RemoveIdentities),
      b.Finish({b.Add(ABS, {b.Add(RESHAPE, {dynamic, b.Ints({1, -1})})})}));
}

TEST_F(PassTest, RemoveDeadCode) {
  const TensorId x = b.Input({2});
  b.Add(NEG, {b.Add(EXP, {x})});
  Expect(On(RemoveDeadCode), b.Finish({b.Add(ABS, {x})}), R"mlir(
%0 = "tfl.exp"(%arg0)
%1 = "tfl.neg"(%0)
%2 = "tfl.abs"(%arg0))mlir",
         R"mlir(
%0 = "tfl.abs"(%arg0))mlir");
  // It may have an effect.
  b.Add(CUSTOM, {b.Input({2})});
  ExpectNoChange(On(RemoveDeadCode), b.Finish({0}));
}

TEST_F(PassTest, FuseActivations) {
  const TensorId below_six = b.Add(MINIMUM, {Dense(), b.Floats({}, {6})});
  Expect(On(FuseActivations), b.Finish({b.Add(RELU, {below_six})}), R"mlir(
%2 = "tfl.fully_connected"(%arg0, %0, none)
%4 = "tfl.minimum"(%2, %3)
%5 = "tfl.relu"(%4))mlir",
         R"mlir(
%2 = "tfl.fully_connected"(%arg0, %0, none) {fused_activation_function = "RELU6"})mlir");
  ExpectNoChange(On(FuseActivations),
                 b.Finish({b.Add(MINIMUM, {Dense(1), b.Floats({}, {5})})}));
  const TensorId also_returned = Dense();
  ExpectNoChange(On(FuseActivations),
                 b.Finish({b.Add(RELU, {also_returned}), also_returned}));
}

TEST_F(PassTest, FoldBatchNorm) {
  const TensorId scaled = b.Add(MUL, {Dense(), b.Floats({3}, {2, -1, 0.5})});
  Expect(On(FoldBatchNorm),
         b.Finish({b.Add(ADD, {b.Floats({1, 3}, {1, 2, 3}), scaled},
                         {.activation = Activation::RELU})}),
         R"mlir(
%2 = "tfl.fully_connected"(%arg0, %0, none)
%4 = "tfl.mul"(%2, %3)
%6 = "tfl.add"(%5, %4) {fused_activation_function = "RELU"})mlir",
         R"mlir(
%2 = "tfl.fully_connected"(%arg0, %0, %1) {fused_activation_function = "RELU"})mlir");
  // After an activation; along the rows; subtracted from.
  ExpectNoChange(
      On(FoldBatchNorm),
      b.Finish({b.Add(MUL, {Dense(1), b.Floats({3}, {2, -1, 0.5})})}));
  ExpectNoChange(On(FoldBatchNorm),
                 b.Finish({b.Add(MUL, {Dense(), b.Floats({2, 1}, {2, 3})})}));
  ExpectNoChange(
      On(FoldBatchNorm),
      b.Finish({b.Add(SUB, {b.Floats({3}, {2, -1, 0.5}), Dense()})}));
}

TEST_F(PassTest, FoldPads) {
  Expect(On(FoldPads), b.Finish({PaddedConvolution(0, 1)}), R"mlir(
%1 = "tfl.pad"(%arg0, %0)
%4 = "tfl.conv_2d"(%1, %2, none) {padding = "VALID", stride_h = 2, stride_w = 2})mlir",
         R"mlir(
%2 = "tfl.conv_2d"(%arg0, %0, none) {padding = "SAME", stride_h = 2, stride_w = 2})mlir");
  // PyTorch's padding gives the same size, but shifted.
  ExpectNoChange(On(FoldPads), b.Finish({PaddedConvolution(1, 1)}));
}

TEST_F(PassTest, MatmulToFullyConnected) {
  Expect(On(MatmulToFullyConnected),
         b.Finish({b.Add(BATCH_MATMUL, {b.Input({2, 2, 3}),
                                        b.Constant(random.Array({1, 3, 4}))})}),
         R"mlir(
%1 = "tfl.batch_matmul"(%arg0, %0))mlir",
         R"mlir(
%2 = "tfl.fully_connected"(%arg0, %0, none) {keep_num_dims = 1})mlir");
  ExpectNoChange(
      On(MatmulToFullyConnected),
      b.Finish({b.Add(BATCH_MATMUL, {b.Input({2, 2, 3}),
                                     b.Constant(random.Array({2, 3, 4}))})}));
}

TEST_F(PassTest, FoldTransposes) {
  const auto product = [&](const std::vector<int>& order) {
    const TensorId x = b.Input({3, 3, 3});
    return b.Finish(
        {b.Add(BATCH_MATMUL, {x, b.Add(TRANSPOSE, {x, b.Ints(order)})})});
  };
  Expect(On(FoldTransposes), product({0, 2, 1}), R"mlir(
%1 = "tfl.transpose"(%arg0, %0)
%2 = "tfl.batch_matmul"(%arg0, %1))mlir",
         R"mlir(
%0 = "tfl.batch_matmul"(%arg0, %arg0) {adj_y = 1})mlir");
  ExpectNoChange(On(FoldTransposes), product({1, 2, 0}));
}

TEST_F(PassTest, PoolToMean) {
  Expect(On(PoolToMean), b.Finish({Pool(4)}), R"mlir(
%0 = "tfl.average_pool_2d"(%arg0) {filter_height = 4, filter_width = 4, padding = "VALID", stride_h = 4, stride_w = 4})mlir",
         R"mlir(
%1 = "tfl.mean"(%arg0, %0) {keep_dims = 1})mlir");
  // One output, but of a part of the image.
  ExpectNoChange(On(PoolToMean), b.Finish({Pool(3)}));
}

TEST_F(PassTest, SplitSquaredDifference) {
  const auto split = [](bool for_int16) {
    return On(
        [=](Subgraph& graph) { SplitSquaredDifference(graph, {for_int16}); });
  };
  const Model model =
      b.Finish({b.Add(SQUARED_DIFFERENCE, {b.Input({2, 3}), b.Input({3})})});
  Expect(split(true), model, R"mlir(
%0 = "tfl.squared_difference"(%arg0, %arg1))mlir",
         R"mlir(
%0 = "tfl.sub"(%arg0, %arg1)
%1 = "tfl.mul"(%0, %0))mlir");
  ExpectNoChange(split(false), model);
}

TEST_F(PassTest, ReplaceGeluComposites) {
  Expect(ReplaceGeluComposites, Composite(GELU), R"mlir(
%0 = "stablehlo.composite"(%arg0) {name = "odml.gelu", decomposition = @"subgraph_1"}
%0 = "tfl.gelu"(%arg0) {approximate = 1})mlir",
         R"mlir(
%0 = "tfl.gelu"(%arg0) {approximate = 1})mlir");
  ExpectNoChange(ReplaceGeluComposites, Composite(HARD_SWISH));
}

TEST_F(PassTest, SinkConstants) {
  Expect(SinkConstants, Loop(false), R"mlir(
%8, %9 = "tfl.while"(%arg0, %0) ({
%0 = "tfl.abs"(%arg0)
%2 = "tfl.less"(%0, %1)
%0 = "tfl.mul"(%arg0, %arg1))mlir",
         R"mlir(
%4 = "tfl.while"(%arg0) ({
%0 = "tfl.abs"(%arg0)
%2 = "tfl.less"(%0, %1)
%1 = "tfl.mul"(%arg0, %0))mlir");
  ExpectNoChange(SinkConstants, Loop(true));
}

TEST_F(PassTest, CompleteOperands) {
  Model model = b.Finish({PaddedConvolution(0, 0)});
  Expect(On(CompleteOperands), model, R"mlir(
%1 = "tfl.pad"(%arg0, %0)
%4 = "tfl.conv_2d"(%1, %2, none) {padding = "VALID", stride_h = 2, stride_w = 2})mlir",
         R"mlir(
%1 = "tfl.pad"(%arg0, %0)
%4 = "tfl.conv_2d"(%1, %2, %3) {padding = "VALID", stride_h = 2, stride_w = 2})mlir");
  ExpectNoChange(On(CompleteOperands), b.Finish({Dense()}));
}

TEST_F(PassTest, PinFakeQuant) {
  const auto fake = [&](int bits) {
    return b.Finish({b.Add(FAKE_QUANT, {b.Input({9})},
                           {.min = -2.0F, .max = 3.0F, .num_bits = bits})});
  };
  Expect(On(PinFakeQuant), fake(8), R"mlir(
%0 = "tfl.fake_quant"(%arg0) {max = 3.0 : f32, min = -2.0 : f32, num_bits = 8})mlir",
         R"mlir(
%0 = "quant.qcast"(%arg0)
%1 = "quant.dcast"(%0))mlir");
  // QUANTIZE could not clamp to four bits.
  ExpectNoChange(On(PinFakeQuant), fake(4));
}

TEST_F(PassTest, LowerStablehlo) {
  const auto padded_sum = [&](int64_t interior) {
    return b.Add(STABLEHLO_PAD, {b.Input({2}), b.Floats({}, {7})},
                 {.edge_padding_low = {1},
                  .edge_padding_high = {0},
                  .interior_padding = {interior}});
  };
  ExpectNoChange(On(LowerStablehlo), b.Finish({padded_sum(1)}));
  const TensorId padded = padded_sum(0);
  Model model = b.Finish({b.Add(STABLEHLO_MULTIPLY, {padded, padded})});
  LowerStablehlo(model.subgraphs[0]);
  EXPECT_EQ(Listing(model), R"mlir(
%2 = "tfl.padv2"(%arg0, %0, %1)
%3 = "tfl.mul"(%2, %2))mlir");
  EXPECT_EQ(RunOnce(model, {MakeConstant("", ElementType::FLOAT32, {2},
                                         std::vector{2.0F, 3.0F})}),
            (std::vector{49.0F, 4.0F, 9.0F}));
}

// Text in, and text out.
std::string Raised(const std::string& lines) {
  absl::StatusOr<Model> model = ParseMlir(
      "!x = tensor<2x4xf32>\n!row = tensor<2xf32>\n!one = tensor<f32>\n"
      "func.func @main(%x: !x) -> !x {" +
      lines + "\nreturn %y : !x }");
  EXPECT_OK(model.status());
  if (!model.ok()) return "";
  RaisePatterns(*model, /*has_halves=*/false);
  return Listing(*model);
}

TEST(RaiseTest, AnActivationIsKnownByAllItsValues) {
  const auto clamped = [](const std::string& limit) {
    return Raised(R"mlir(
%low = stablehlo.constant dense<0.0> : !one
%high = stablehlo.constant dense<)mlir" +
                  limit + R"mlir(> : !one
%y = stablehlo.clamp %low, %x, %high : (!one, !x, !one) -> !x)mlir");
  };
  EXPECT_EQ(clamped("6.0"), "\n%0 = \"tfl.relu6\"(%arg0)");
  for (const char* limit : {"6.01", "1.0e9"}) {
    EXPECT_EQ(clamped(limit), R"mlir(
%0 = "tfl.relu"(%arg0)
%2 = "tfl.minimum"(%0, %1))mlir");
  }
}

TEST(RaiseTest, ASoftmaxDividesByTheSumOfItsOwnPowers) {
  const auto divided = [](const std::string& summed) {
    return Raised(R"mlir(
%zero = stablehlo.constant dense<0.0> : !one
%powers = stablehlo.exponential %x : !x
%sums = stablehlo.reduce()mlir" +
                  summed + R"mlir( init: %zero) applies stablehlo.add
    across dimensions = [1] : (!x, !one) -> !row
%wide = stablehlo.broadcast_in_dim %sums, dims = [0] : (!row) -> !x
%y = stablehlo.divide %powers, %wide : !x)mlir");
  };
  EXPECT_EQ(divided("%powers"),
            "\n%0 = \"tfl.softmax\"(%arg0) {beta = 1.0 : f32}");
  EXPECT_EQ(divided("%x"), R"mlir(
%0 = "tfl.exp"(%arg0)
%2 = "tfl.sum"(%arg0, %1) {keep_dims = 1}
%3 = "tfl.div"(%0, %2))mlir");
}

}  // namespace
}  // namespace qcast
