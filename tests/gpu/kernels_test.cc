// Every operator that the GPU has, against its reference, on seeded random
// shapes and in a batch of three samples.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibrate/gpu/outputs.h"
#include "formats/mlir/mlir_text.h"
#include "ir/op_description.h"
#include "kernels/executor.h"
#include "kernels/gpu/descriptors.h"
#include "kernels/gpu/lowering.h"
#include "tests/gpu/rig.h"
#include "tests/kernels/random_case.h"

namespace qcast::gpu {
namespace {

using enum OpCode;

// For the operators that RandomCase does not know. No axis is under 2, so zero
// and one are valid as an index.
class MovementCase {
 public:
  MovementCase(OpCode code, uint32_t seed)
      : code_(code),
        random_(seed),
        type_(code == RESIZE_NEAREST_NEIGHBOR || code == ADD_N || seed % 2 == 0
                  ? ElementType::FLOAT32
              : seed % 4 == 1 ? ElementType::INT8
                              : ElementType::INT64),
        shape_(Some(random_.Between(2, 4), 2, 5)),
        rank_(static_cast<int>(shape_.size())),
        axis_(random_.Between(0, rank_ - 1)) {}

  std::optional<Model> Build() {
    Operator op = {.code = code_};
    op.inputs = Inputs(op.attributes);
    if (op.inputs.empty()) return std::nullopt;
    while (std::ssize(op.outputs) < outputs_) {
      op.outputs.push_back(b_.Constant({.type = type_}));
    }
    const DeclaredNode node(b_.graph, op);
    EXPECT_OK(InferShapes(*FindDescription(code_), node));
    for (int i = 0; i < outputs_; ++i) {
      b_.graph.tensors[op.outputs[i]].shape = node.output(i).shape;
    }
    b_.graph.operators = {op};
    return b_.Finish(op.outputs);
  }

 private:
  std::vector<int> Some(int count, int low, int high) {
    std::vector<int> values(count);
    for (int& value : values) value = random_.Between(low, high);
    return values;
  }
  bool Coin() { return random_.Between(0, 1) == 1; }

  // Floats are now and then a constant, which every sample shares.
  TensorId Data(const Shape& shape) {
    if (type_ == ElementType::FLOAT32 && random_.Between(0, 3) == 0) {
      return b_.Constant(random_.Array(shape));
    }
    return Typed(b_, b_.Input(shape), type_);
  }
  TensorId Indices(const Shape& shape) {
    return Typed(b_, b_.Input(shape),
                 Coin() ? ElementType::INT32 : ElementType::INT64);
  }
  TensorId Truths(const Shape& shape) {
    return Typed(b_, b_.Input(shape), ElementType::BOOL);
  }
  Shape Shrunk(Shape shape) {
    for (int& size : shape) size = Coin() ? 1 : size;
    return {shape.begin() + random_.Between(0, 1), shape.end()};
  }
  Shape With(int size) const {
    Shape shape = shape_;
    shape[axis_] = size;
    return shape;
  }
  TensorId Pads() { return b_.Ints(Some(2 * rank_, 0, 1), {rank_, 2}); }

  std::vector<TensorId> Inputs(Attributes& attributes) {
    attributes.axis = Coin() ? axis_ : axis_ - rank_;
    attributes.block_size = 2;
    switch (code_) {
      case RESHAPE:
        return {Data(shape_), b_.Ints({-1, shape_[0]})};
      case SQUEEZE:
        return {Data(With(1))};
      case EXPAND_DIMS:
        return {Data(shape_), b_.Ints({axis_})};
      case TRANSPOSE: {
        std::vector<int> order(rank_);
        std::iota(order.begin(), order.end(), Coin() ? 0 : -rank_);
        for (int& one : order) std::swap(one, order[Some(1, 0, rank_ - 1)[0]]);
        return {Data(shape_), b_.Ints(order)};
      }
      case SPACE_TO_DEPTH:
      case DEPTH_TO_SPACE:
        return {Data({shape_[0], 4, 2 * shape_[1], 8})};
      case SLICE:
        return {Data(shape_), b_.Ints(Some(rank_, 0, 1)),
                b_.Ints(Shape(rank_, Coin() ? 1 : -1))};
      case STRIDED_SLICE:
        attributes.begin_mask = 1;
        attributes.end_mask = 3;
        attributes.shrink_axis_mask = Coin() ? 2 : 0;
        return {Data(shape_), b_.Ints({0, 1}), b_.Ints({0, 0}),
                b_.Ints({random_.Pick({-2, -1, 1, 3}), random_.Pick({1, 2})})};
      case REVERSE_V2:
        return {Data(shape_), b_.Ints({axis_})};
      case CONCATENATION:
        return {Data(shape_), Data(With(1)), Data(With(3))};
      case PACK:
        return {Data(shape_), Data(shape_)};
      case UNPACK:
        outputs_ = shape_[axis_];
        return {Data(shape_)};
      case SPLIT:
        outputs_ = 3;
        return {b_.Ints({axis_}), Data(With(6))};
      case SPLIT_V:
        outputs_ = 2;
        return {Data(With(5)), b_.Ints({2, -1}), b_.Ints({axis_})};
      case PAD:
      case MIRROR_PAD:
        attributes.mode = static_cast<MirrorMode>(random_.Between(0, 1));
        return {Data(shape_), Pads()};
      case PADV2:
        return {Data(shape_), Pads(), Data(Coin() ? Shape() : Shape{1})};
      case TILE:
        return {Data(Coin() ? With(1) : shape_), b_.Ints(Some(rank_, 1, 2))};
      case BROADCAST_TO:
        return {Data(Shrunk(shape_)), b_.Ints(shape_)};
      case FILL:
        return {b_.Ints(shape_), Data({})};
      case SELECT:
        return {Truths(Coin() ? shape_ : Shape{shape_[0]}), Data(shape_),
                Data(shape_)};
      case SELECT_V2:
        return {Truths(Shrunk(shape_)), Data(Shrunk(shape_)),
                Data(Shrunk(shape_))};
      case GATHER:
        attributes.batch_dims = axis_ > 0 && Coin() ? 1 : 0;
        return {Data(shape_), Indices({shape_[0], 3})};
      case EMBEDDING_LOOKUP:
        return {Indices({7}), Data(shape_)};
      case RESIZE_NEAREST_NEIGHBOR:
        (Coin() ? attributes.align_corners : attributes.half_pixel_centers) =
            true;
        return {Data(Some(4, 1, 5)), b_.Ints(Some(2, 1, 9))};
      case ADD_N:
        return {Data(shape_), Data(shape_), Data(shape_)};
      default:
        return {};
    }
  }

  OpCode code_;
  Random random_;
  ElementType type_;
  Shape shape_;
  int rank_;
  int axis_;
  int outputs_ = 1;
  Builder b_;
};

Model RandomModel(OpCode code, uint32_t seed) {
  if (const auto model = MovementCase(code, seed).Build()) return *model;
  Model model = RandomCase(code, seed).model();
  Subgraph& graph = model.subgraphs[0];
  if (FindDescription(code)->data_types == DataTypes::kOwnOutput) {
    graph.tensors[graph.outputs[0]].type = ElementType::BOOL;
  }
  return model;
}

void ExpectSame(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(actual.shape, expected.shape);
  if (!expected.is_float()) {
    ASSERT_EQ(actual.data.view(), expected.data.view());
    return;
  }
  for (int64_t i = 0; i < expected.num_elements(); ++i) {
    const float got = actual.values<float>()[i];
    const float wanted = expected.values<float>()[i];
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    ASSERT_NEAR(got, wanted, 2e-5 * (1 + std::abs(wanted))) << "at " << i;
  }
}

// Returns whether the GPU took it.
bool CompareWithReference(Session& session, const Model& model,
                          const std::vector<Sample>& samples) {
  const Program program(model, Device::kReference);
  EXPECT_OK(program.schedule(0).obstacle);
  const auto outputs = TryToRun(session, program, OpenerOf(samples), {}, {});
  EXPECT_OK(outputs.status());
  if (!outputs.ok() || !*outputs) return false;
  for (const Sample& sample : samples) {
    const auto expected = Executor(program).Run(0, sample.inputs);
    for (size_t i = 0; i < expected->size(); ++i) {
      ExpectSame((**outputs)[i][sample.index], (*expected)[i]);
    }
  }
  return true;
}

class GpuKernelTest : public testing::TestWithParam<OpCode> {};

TEST_P(GpuKernelTest, MatchesTheReference) {
  const bool has_weights = FindDescription(GetParam())->has_weights();
  const uint32_t cases = has_weights ? 60 : 20;
  Session session(Session::Use::kAlways, OpenAnyGpu());
  uint32_t taken = 0;
  for (uint32_t seed = 0; seed < cases; ++seed) {
    const Model model = RandomModel(GetParam(), seed);
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ToMlir(model)));
    const float deviation = has_weights ? 0.5F : seed % 2 == 0 ? 1 : 4;
    const bool picks =
        FindDescription(GetParam())->IndexOf(Role::kIndices) >= 0;
    taken += CompareWithReference(
        session, model, RandomSamples(model, 3, deviation, picks ? 1 : 100));
  }
  // Only a filter that is computed keeps a case on the CPU.
  const bool has_filter =
      GetParam() == CONV_2D || GetParam() == DEPTHWISE_CONV_2D;
  EXPECT_GE(taken, has_filter ? cases / 2 : cases);
}

INSTANTIATE_TEST_SUITE_P(Gpu, GpuKernelTest,
                         testing::ValuesIn(LoweredOperators()),
                         [](const auto& test) {
                           return Operator{.code = test.param}.name();
                         });

TEST(GpuKernels, SplitLongLinesAmongThreads) {
  Builder b;
  const TensorId x = b.Input({70, 3, 197});
  std::vector<TensorId> results = {b.Add(SOFTMAX, {x}, {.beta = 1.0F}),
                                   b.Add(LOG_SOFTMAX, {x}),
                                   b.Add(L2_NORMALIZATION, {x})};
  for (const OpCode code : {MEAN, REDUCE_MAX, REDUCE_MIN}) {
    for (const Shape& axes : {Shape{0}, {2}, {0, 2}, {0, 1}, {0, 1, 2}}) {
      results.push_back(b.Add(code, {x, b.Ints(axes)}));
    }
  }
  const Model model = b.Finish(results);
  Session session(Session::Use::kAlways, OpenAnyGpu());
  EXPECT_TRUE(CompareWithReference(session, model, RandomSamples(model, 3)));
}

TEST(GpuKernels, TellEqualFromNear) {
  Builder b;
  const TensorId x = b.Add(ROUND, {b.Input({40})});
  const TensorId y = b.Add(ROUND, {b.Input({40})});
  std::vector<TensorId> results;
  for (const OpCode code :
       {EQUAL, NOT_EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL}) {
    results.push_back(Typed(b, b.Add(code, {x, y}), ElementType::BOOL));
  }
  const Model model = b.Finish(results);
  Session session(Session::Use::kAlways, OpenAnyGpu());
  EXPECT_TRUE(CompareWithReference(session, model, RandomSamples(model, 3)));
}

TEST(GpuDescriptors, SwapTheFactorsOfARowMajorProduct) {
  const std::array<float, 2> data = {};
  const GemmCall call = DescribeProducts({.left = {&data[0], 5, 15},
                                          .right = {&data[1], 5, 35, true},
                                          .rows = 3,
                                          .depth = 5,
                                          .columns = 7,
                                          .batch = 4});
  EXPECT_EQ(std::tuple(call.m, call.n, call.k, call.batch),
            std::tuple(7, 3, 5, 4));
  EXPECT_EQ(std::tuple(call.a.data, call.a.is_transposed, call.a.stride),
            std::tuple(&data[1], true, 35));
  EXPECT_EQ(std::tuple(call.b.data, call.b.is_transposed, call.b.stride),
            std::tuple(&data[0], false, 15));
  EXPECT_EQ(std::tuple(call.leading_c, call.stride_c, call.beta),
            std::tuple(7, 21, 0));
}

TEST(GpuDescriptors, StackABatchThatSharesItsWeights) {
  const GemmCall call = DescribeProducts({.left = {nullptr, 5, 15},
                                          .right = {nullptr, 5, 0, true},
                                          .rows = 3,
                                          .depth = 5,
                                          .columns = 7,
                                          .batch = 4});
  EXPECT_EQ(std::pair(call.n, call.batch), std::pair(12, 1));
}

TEST(GpuDescriptors, GrowAnImageThatIsPaddedMoreAtItsEnd) {
  using Sizes = std::array<int, 4>;
  const Shape images = {2, 8, 9, 6};
  const Attributes same = {.stride_h = 2, .stride_w = 2};
  const auto sizes = DescribeConvolution(images, {4, 3, 5, 3},
                                         *MakeWindow(same, images, 3, 5));
  EXPECT_EQ(sizes.x, (Sizes{2, 6, 9, 9}));
  EXPECT_EQ(sizes.w, (Sizes{4, 3, 3, 5}));
  EXPECT_EQ(sizes.y, (Sizes{2, 4, 4, 5}));
  EXPECT_EQ(sizes.padding, (std::array{0, 2}));
  EXPECT_EQ(sizes.groups, 2);
}

}  // namespace
}  // namespace qcast::gpu
