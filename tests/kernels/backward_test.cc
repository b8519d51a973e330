#include "kernels/backward/backward.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "gtest/gtest.h"
#include "tests/kernels/random_case.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

using enum OpCode;

double Dot(std::span<const float> a, std::span<const float> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus(),
                            std::multiplies<double>());
}

// By input, of the first output times `seed`.
std::vector<Array> Gradients(const Model& model,
                             const std::vector<Tensor>& inputs,
                             const Tensor& seed) {
  const Subgraph& graph = model.subgraphs[0];
  const Program program(model, Device::kCpu);
  Values values(graph.tensors.size());
  for (size_t id = 0; id < values.size(); ++id) {
    if (graph.tensors[id].is_constant())
      values[id] = Array::Of(graph.tensors[id]);
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    values[graph.inputs[i]] = Array::Of(inputs[i]);
  const auto count = static_cast<int>(graph.operators.size());
  Executor executor(program);
  for (int index = 0; index < count; ++index)
    EXPECT_OK(executor.RunOperator(0, index, values));
  Values gradients(values.size());
  gradients[graph.outputs[0]] = Array::Of(seed);
  Backward backward(program, 0);
  for (int index = count; index-- > 0;)
    EXPECT_OK(backward.Step(index, values, gradients));
  std::vector<Array> found;
  for (const TensorId id : graph.inputs) found.push_back(gradients[id]);
  return found;
}

// The gradient predicts the results of small steps. Those that pass a kink on
// either side, or are not finite, are left out.
void ExpectSlopes(const Model& model, const std::vector<Tensor>& inputs,
                  Random& random, int& checked) {
  constexpr float kStep = 2e-3F;
  const Subgraph& graph = model.subgraphs[0];
  const std::vector<float> middle = RunOnce(model, inputs, false);
  for (size_t input = 0; input < inputs.size(); ++input) {
    const std::vector<float> direction =
        random.Normal(inputs[input].num_elements());
    const auto run = [&](float step) {
      std::vector<float> values = direction;
      for (size_t i = 0; i < values.size(); ++i)
        values[i] = inputs[input].values<float>()[i] + step * values[i];
      std::vector<Tensor> moved = inputs;
      moved[input].data = Buffer::Own(std::move(values));
      return RunOnce(model, moved, false);
    };
    const std::vector<float> above = run(kStep);
    const std::vector<float> below = run(-kStep);
    std::vector<float> seed = random.Normal(std::ssize(middle));
    double expected = 0;
    double energy = 0;
    for (size_t i = 0; i < seed.size(); ++i) {
      const double slope = (double{above[i]} - below[i]) / (2 * kStep);
      const double bend = (double{above[i]} + below[i] - 2 * middle[i]) / kStep;
      if (!(std::abs(bend) < 0.02 * std::abs(slope) &&
            std::abs(slope) > 0.02 * std::abs(middle[i])) &&
          !(slope == 0 && bend == 0 && std::abs(middle[i]) < 10)) {
        seed[i] = 0;
        continue;
      }
      expected += seed[i] * slope;
      energy += slope * slope;
    }
    const Array gradient = Gradients(
        model, inputs,
        MakeConstant("", ElementType::FLOAT32,
                     graph.tensors[graph.outputs[0]].shape, seed))[input];
    const double actual = Dot(gradient.floats(), direction);
    if (std::ranges::any_of(
            middle, [](float value) { return !(std::abs(value) < 1e15F); }))
      continue;
    EXPECT_NEAR(actual, expected, 0.03 * std::sqrt(energy) + 1e-2)
        << Listing(model);
    checked += energy > 0 ? 1 : 0;
  }
}

TEST(Backward, MatchesFiniteDifferences) {
  for (const OpCode code : {CONV_2D,
                            DEPTHWISE_CONV_2D,
                            TRANSPOSE_CONV,
                            FULLY_CONNECTED,
                            BATCH_MATMUL,
                            AVERAGE_POOL_2D,
                            MAX_POOL_2D,
                            RESIZE_BILINEAR,
                            MEAN,
                            SUM,
                            REDUCE_MAX,
                            REDUCE_MIN,
                            ADD,
                            SUB,
                            MUL,
                            DIV,
                            SQUARED_DIFFERENCE,
                            MAXIMUM,
                            MINIMUM,
                            PRELU,
                            RELU,
                            RELU6,
                            RELU_N1_TO_1,
                            LEAKY_RELU,
                            HARD_SWISH,
                            GELU,
                            ELU,
                            LOGISTIC,
                            TANH,
                            ABS,
                            NEG,
                            SQUARE,
                            EXP,
                            SIN,
                            COS,
                            SOFTMAX,
                            LOG_SOFTMAX,
                            L2_NORMALIZATION}) {
    int checked = 0;
    for (uint32_t seed = 0; seed < 10; ++seed) {
      SCOPED_TRACE(ToString(code) + " " + std::to_string(seed));
      const RandomCase one(code, seed);
      Random random(seed);
      ExpectSlopes(one.model(), one.inputs(), random, checked);
    }
    EXPECT_GT(checked, 2) << ToString(code);
  }
}

TEST(Backward, FollowsMovedValuesAndSumsBranches) {
  Random random(1);
  Builder b;
  const TensorId x = b.Input({2, 3, 4});
  const TensorId positive = b.Add(EXP, {x});
  TensorId y = b.Add(CONCATENATION,
                     {b.Add(LOG, {b.Add(SQRT, {positive})}),
                      b.Add(RSQRT, {positive}), b.Add(POW, {positive, x}), x},
                     {.axis = 1});
  y = b.Add(PAD, {y, b.Ints({0, 0, 1, 2, 0, 1}, {3, 2})});
  y = b.Add(TRANSPOSE, {y, b.Ints({2, 0, 1})});
  y = b.Add(GATHER, {y, b.Ints({3, 0, 3, 1})});
  y = b.Add(SLICE, {y, b.Ints({0, 0, 1}), b.Ints({4, 2, 12})});
  int checked = 0;
  ExpectSlopes(b.Finish({b.Add(RESHAPE, {y, b.Ints({-1})})}),
               {random.Array({2, 3, 4})}, random, checked);
  EXPECT_EQ(checked, 1);
}

TEST(Backward, GivesAnOperatorWithoutARuleTheRightEnergy) {
  constexpr int kSize = 15;
  Builder b;
  const Model model =
      b.Finish({b.Add(CUMSUM, {b.Input({kSize}), b.Ints({0})})});
  Random random(2);
  double energy = 0;
  constexpr int kRuns = 1000;
  for (int run = 0; run < kRuns; ++run) {
    const Array gradient =
        Gradients(model, {random.Array({kSize})}, random.Array({kSize}))[0];
    energy += Dot(gradient.floats(), gradient.floats()) / kRuns;
  }
  // The matrix has ones up to its diagonal.
  EXPECT_NEAR(energy, kSize * (kSize + 1) / 2.0, 25);
}

}  // namespace
}  // namespace qcast
