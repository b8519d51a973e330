#include <algorithm>
#include <cmath>
#include <set>

#include "evaluate/error_sums.h"
#include "improve/equalize/equalize.h"
#include "improve/equalize/free_channels.h"
#include "improve/gptq/error_feedback.h"
#include "ir/channel_scales.h"
#include "ir/responsive.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

constexpr int kChannels = 4;

TensorId Convolve(Builder& b, TensorId x, Random& random) {
  const int channels = b.graph.tensors[x].shape.back();
  return b.Add(OpCode::CONV_2D,
               {x, b.Constant(random.Array({kChannels, 1, 1, channels})),
                b.Constant(random.Array({kChannels}))},
               {.stride_h = 1, .stride_w = 1});
}

// Some of these let factors through, and some must stop them.
TensorId AddAnyOperator(Builder& b, TensorId x, TensorId y, Random& random) {
  using enum OpCode;
  const auto constant = [&](const Shape& shape) {
    return b.Constant(random.Array(shape));
  };
  const Attributes keep = {.keep_dims = true};
  switch (random.Between(0, 14)) {
    case 0:
      return b.Add(ADD, {x, y});
    case 1:
      return b.Add(MUL, {x, y});
    case 2:
      return b.Add(SUB, {constant({kChannels}), x});
    case 3:
      return b.Add(MAXIMUM, {x, constant({1})});
    case 4:
      return b.Add(MUL, {x, constant({kChannels})});
    case 5:
      return b.Add(PRELU, {x, constant({kChannels})});
    case 6:
      return b.Add(HARD_SWISH, {x});
    case 7:
      return b.Add(MUL, {x, b.Add(LOGISTIC, {x})});
    case 8:
      return b.Add(TRANSPOSE, {x, b.Ints({0, 3, 1, 2})});
    case 9:
      return b.Add(TRANSPOSE, {x, b.Ints({0, 2, 1, 3})});
    case 10:
      return b.Add(ADD,
                   {x, b.Add(MEAN, {y, b.Ints({random.Between(1, 3)})}, keep)});
    case 11:
      return Convolve(b, b.Add(CONCATENATION, {x, y}, {.axis = 3}), random);
    case 12:
      return Convolve(
          b, b.Add(PAD, {x, b.Ints({0, 0, 0, 0, 0, 0, 1, 2}, {4, 2})}), random);
    case 13: {
      const TensorId pooled = b.Add(MEAN, {x, b.Ints({1, 2})}, keep);
      return Convolve(
          b, b.Add(MUL, {x, b.Add(RELU, {Convolve(b, pooled, random)})}),
          random);
    }
    default:
      return b.Add(RELU, {Convolve(b, x, random)});
  }
}

TEST(Equalize, AnyFactorsLeaveTheOutputsAsTheyWere) {
  int scaled = 0;
  int products = 0;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    Random random(seed);
    Builder b;
    const Shape shape = {1, kChannels, kChannels, kChannels};
    const TensorId input = b.Input(shape);
    std::vector<TensorId> ids = {Convolve(b, input, random),
                                 Convolve(b, input, random)};
    for (int i = 0; i < 4; ++i) {
      ids.push_back(AddAnyOperator(b, ids.back(), random.Pick(ids), random));
    }
    const Model model = b.Finish({Convolve(b, ids.back(), random)});
    Model changed = model;
    Subgraph& graph = changed.subgraphs[0];
    ChannelRules rules;
    if (seed % 2 == 0) {
      const Uses uses(graph);
      std::set<TensorId> gates;
      for (const Operator& op : graph.operators) {
        if (op.code == OpCode::HARD_SWISH ||
            SwishOf(graph, uses, op) != kNoTensor)
          gates.insert(op.outputs[0]);
      }
      SplitGates(gates, graph);
    } else {
      rules.wide = {ids[2], ids[3], ids[4]};
      const auto reaching = [](float bound) {
        return ChannelSize{{{{}, {bound, 1}}}, 1};
      };
      const ChannelSizes sizes(
          graph.tensors.size(),
          {reaching(1), reaching(1), reaching(1), reaching(99)});
      for (const Scaler& scaler : AddScalers(
               FindChannelClasses(changed, 0, rules), rules, sizes, graph))
        rules.wide.insert(scaler.result);
    }
    const ChannelClasses classes = FindChannelClasses(changed, 0, rules);
    std::vector<float> by_class = random.Normal(classes.count);
    for (size_t group = 0; group < by_class.size(); ++group) {
      by_class[group] =
          std::exp(by_class[group]) *
          (classes.is_linear[group] && group % 2 == 0 ? -1.0F : 1.0F);
    }
    by_class[ChannelClasses::kFixed] = 1;
    for (const auto& [result, left, right] : classes.products)
      by_class[result] = by_class[left] * by_class[right];
    products += classes.products.empty() ? 0 : 1;
    ChannelFactors factors(graph.tensors.size());
    for (size_t id = 0; id < factors.size(); ++id) {
      for (const int group : classes.of[id])
        factors[id].push_back(by_class[group]);
    }
    scaled += factors[ids[2]].empty() ? 0 : 1;
    ApplyFactors(classes, factors, graph);
    const Tensor sample = random.Array(shape);
    ErrorSums error;
    error.Add(RunOnce(model, {sample}, false),
              RunOnce(changed, {sample}, false));
    EXPECT_GT(error.sqnr_db(), 90) << "seed " << seed << "\n" << Listing(model);
  }
  EXPECT_GT(scaled, 40);
  EXPECT_GT(products, 5);
}

TEST(ChannelScales, AreFoundByNameAndSurviveDamage) {
  Model model;
  const std::vector<float> factors = {1, StorableFactor(3.14159F), 65536};
  StoreChannelScales({{{"a"}, {2}}, {{"b", "c"}, factors}}, model);
  EXPECT_EQ(StoredChannelScales(model).Find("c"), factors);
  EXPECT_TRUE(StoredChannelScales(model).Find("d").empty());
  const Buffer whole = model.metadata[0].data;
  for (size_t size = 0; size < whole.size(); ++size) {
    model.metadata[0].data = whole.Slice(0, size);
    EXPECT_TRUE(StoredChannelScales(model).Find("c").empty());
  }
}

class Rounding : public testing::Test {
 protected:
  static constexpr int kSize = 70;  // More than two panels.
  static constexpr int kOutputs = 9;

  Rounding() : hessian_(int64_t{kSize} * kSize) {
    for (int rank = 0; rank < 6; ++rank) {
      const std::vector<float> x = random_.Normal(kSize);
      for (int i = 0; i < kSize * kSize; ++i) {
        hessian_[i] += x[i / kSize] * x[i % kSize];
      }
    }
    for (int i = 0; i < kSize; ++i) hessian_[i * kSize + i] += 0.05F;
  }

  double Cost(const std::vector<float>& codes, int output) const {
    const auto error = [&](int k) {
      return weights_[k * kOutputs + output] - codes[k * kOutputs + output];
    };
    double cost = 0;
    for (int i = 0; i < kSize * kSize; ++i) {
      cost += hessian_[i] * error(i / kSize) * error(i % kSize);
    }
    return cost;
  }

  Random random_{1};
  std::vector<float> weights_ = random_.Normal(int64_t{kSize} * kOutputs, 20);
  std::vector<float> hessian_;
};

CodeGrid Codes(float largest) {
  return {-largest, largest, std::vector<float>(1000, 1)};
}

TEST_F(Rounding, FeedbackBeatsNearestAndKnowsItsCost) {
  const ErrorFeedback feedback(hessian_, kSize);
  std::vector<float> codes = weights_;
  const std::vector<float> costs = feedback.Round(codes, Codes(127));
  std::vector<float> nearest = weights_;
  for (float& value : nearest) value = std::round(value);
  for (int output = 0; output < kOutputs; ++output) {
    EXPECT_NEAR(costs[output], Cost(codes, output), 0.01 * costs[output]);
    EXPECT_LT(Cost(codes, output), Cost(nearest, output) / 2);
  }
}

TEST_F(Rounding, CodesAreWholeAndInRangeEvenWithoutAUsableHessian) {
  for (const float corner : {hessian_[0], -1.0F, std::nanf("")}) {
    hessian_[0] = corner;
    std::vector<float> codes = weights_;
    ErrorFeedback(hessian_, kSize).Round(codes, Codes(30));
    EXPECT_TRUE(std::ranges::all_of(codes, [](float code) {
      return code == std::round(code) && std::abs(code) <= 30;
    }));
  }
}

TEST_F(Rounding, SolveInvertsTheHessian) {
  std::vector<float> solved = weights_;
  ErrorFeedback(hessian_, kSize).Solve(solved);
  for (int i = 0; i < kSize * kOutputs; ++i) {
    double sum = 0;
    for (int k = 0; k < kSize; ++k) {
      sum += hessian_[i / kOutputs * kSize + k] *
             solved[k * kOutputs + i % kOutputs];
    }
    EXPECT_NEAR(sum, weights_[i], 0.05);
  }
}

}  // namespace
}  // namespace qcast
