// StableHLO spells softmax, means, norms and biases out in small operations.
// Here they become the operators that kernels and accuracy steps know.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "ir/geometry.h"
#include "ir/match.h"
#include "ir/open_shapes.h"
#include "rewrite/activations.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

using enum OpCode;

// Each pattern looks back from its last operator, and returns what is to make
// that operator's output instead.
class Raiser {
 public:
  Raiser(Subgraph& graph, float tolerance)
      : graph_(graph), tolerance_(tolerance) {}

  void Run() {
    for (Operator& op : std::exchange(graph_.operators, {})) {
      for (const auto pattern :
           {&Raiser::Softmax, &Raiser::LogSoftmax, &Raiser::Mean,
            &Raiser::SamePool, &Raiser::Reciprocal, &Raiser::Rescale,
            &Raiser::Variance, &Raiser::Gain, &Raiser::Prelu, &Raiser::Bias}) {
        if (!IsPlain(op)) break;
        output_ = op.outputs[0];
        if (Raised other = (this->*pattern)(op)) {
          other->outputs = op.outputs;
          ReplaceOperator(graph_, op, *std::move(other));
        }
      }
      Append(std::move(op));
    }
    RemoveDeadCode(graph_);
  }

 private:
  using Raised = std::optional<Operator>;

  bool IsPlain(const Operator& op) const {
    return IsPlainFloat(graph_, op) && !op.has_activation() &&
           op.outputs.size() == 1;
  }

  void Append(Operator op) {
    for (const TensorId id : op.outputs)
      producers_[id] = graph_.operators.size();
    graph_.operators.push_back(std::move(op));
  }

  // A copy, since the list grows.
  Raised Maker(TensorId id, OpCode code) const {
    const auto index = producers_.find(id);
    if (index == producers_.end()) return std::nullopt;
    const Operator& op = graph_.operators[index->second];
    return op.code == code && IsPlain(op) ? Raised(op) : std::nullopt;
  }

  Shape ShapeOf(TensorId id) const { return graph_.tensors[id].open_shape(); }
  std::string NewName() const {
    return absl::StrCat(graph_.tensors[output_].name, "/",
                        graph_.tensors.size());
  }

  TensorId Emit(Operator op, const Shape& shape) {
    Tensor result = {.name = NewName()};
    SetOpenShape(result, shape);
    op.outputs = {AddTensor(graph_, std::move(result))};
    Append(op);
    return op.outputs[0];
  }

  TensorId Floats(Shape shape, std::vector<float> values) {
    return AddTensor(graph_, MakeConstant(NewName(), ElementType::FLOAT32,
                                          std::move(shape), std::move(values)));
  }

  std::optional<float> NumberIn(TensorId id) const {
    if (!IsFloatConstant(graph_, id) || graph_.tensors[id].num_elements() != 1)
      return std::nullopt;
    return graph_.tensors[id].values<float>()[0];
  }

  // What a MUL or a DIV by one number scales, and by how much.
  struct Scaling {
    TensorId x;
    double factor;
  };
  std::optional<Scaling> ScalingOf(const Raised& op) const {
    if (!op || (op->code != MUL && op->code != DIV)) return std::nullopt;
    for (const int side : {0, 1}) {
      const TensorId x = op->inputs[side];
      const std::optional<float> number = NumberIn(op->inputs[1 - side]);
      if (!number || (op->code == DIV && side == 1) ||
          ShapeOf(x) != ShapeOf(op->outputs[0]))
        continue;
      return Scaling{x, op->code == MUL ? *number : 1.0 / *number};
    }
    return std::nullopt;
  }

  bool IsAbout(double value, double wanted) const {
    return std::abs(value - wanted) <= tolerance_ * std::abs(wanted);
  }

  // The axes over which a reduction that keeps them makes `id` of `x`.
  std::optional<std::vector<int64_t>> Reduces(TensorId id, OpCode code,
                                              TensorId x) const {
    const Raised op = Maker(id, code);
    if (!op || op->inputs[0] != x || !op->attributes.keep_dims)
      return std::nullopt;
    return ConstantInts(graph_, op->inputs[1]);
  }

  // Of exp(logits - max), or of exp(logits), and their sum over one axis.
  Raised Normalize(OpCode code, TensorId powers, TensorId sum) {
    const Raised exp = Maker(powers, EXP);
    const auto axes = Reduces(sum, SUM, powers);
    if (!exp || !axes || axes->size() != 1) return std::nullopt;
    TensorId x = exp->inputs[0];
    if (const Raised shift = Maker(x, SUB);
        shift &&
        Reduces(shift->inputs[1], REDUCE_MAX, shift->inputs[0]) == axes) {
      x = shift->inputs[0];
    }
    const Attributes attributes = {.beta = code == SOFTMAX ? 1.0F : 0.0F};
    Shape shape = ShapeOf(x);
    const int64_t axis = axes->front();
    if (axis + 1 == std::ssize(shape))
      return Operator{code, {x}, {}, attributes};
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[axis], order.back());
    std::swap(shape[axis], shape.back());
    const TensorId swap = AddInt32Constant(graph_, NewName(), order);
    const TensorId logits = Emit({TRANSPOSE, {x, swap}}, shape);
    return Operator{TRANSPOSE,
                    {Emit({code, {logits}, {}, attributes}, shape), swap}};
  }

  Raised Softmax(const Operator& op) {
    if (op.code == DIV) return Normalize(SOFTMAX, op.inputs[0], op.inputs[1]);
    const Raised inverse =
        op.code == MUL ? Maker(op.inputs[1], DIV) : std::nullopt;
    if (!inverse || NumberIn(inverse->inputs[0]) != 1) return std::nullopt;
    return Normalize(SOFTMAX, op.inputs[0], inverse->inputs[1]);
  }

  Raised LogSoftmax(const Operator& op) {
    const Raised log = op.code == SUB ? Maker(op.inputs[1], LOG) : std::nullopt;
    const Raised sum = log ? Maker(log->inputs[0], SUM) : std::nullopt;
    const Raised exp = sum ? Maker(sum->inputs[0], EXP) : std::nullopt;
    if (!exp || exp->inputs[0] != op.inputs[0]) return std::nullopt;
    return Normalize(LOG_SOFTMAX, sum->inputs[0], log->inputs[0]);
  }

  Raised Mean(const Operator& op) {
    const auto scaling = ScalingOf(op);
    Raised sum = scaling ? Maker(scaling->x, SUM) : std::nullopt;
    const auto axes = sum ? ConstantInts(graph_, sum->inputs[1]) : std::nullopt;
    if (!axes) return std::nullopt;
    Shape sizes;
    for (const int64_t axis : *axes)
      sizes.push_back(ShapeOf(sum->inputs[0])[axis]);
    if (OpenProduct(sizes) <= 0 ||
        !IsAbout(scaling->factor * OpenProduct(sizes), 1))
      return std::nullopt;
    sum->code = MEAN;
    return sum;
  }

  // The sums of padded windows, each divided by the places that are no padding.
  Raised SamePool(const Operator& op) {
    const auto sums =
        op.code == DIV ? ScalingOf(Maker(op.inputs[0], MUL)) : std::nullopt;
    Raised pool = sums ? Maker(sums->x, AVERAGE_POOL_2D) : std::nullopt;
    const Raised pad = pool ? Maker(pool->inputs[0], PAD) : std::nullopt;
    if (!pad || !IsFloatConstant(graph_, op.inputs[1]) ||
        !IsStatic(graph_.tensors[pad->inputs[0]], 1)) {
      return std::nullopt;
    }
    Attributes& attributes = pool->attributes;
    attributes.padding = Padding::SAME;
    const auto window =
        MakeWindow(attributes, graph_.tensors[pad->inputs[0]].shape,
                   attributes.filter_height, attributes.filter_width);
    const auto pads = ConstantInts(graph_, pad->inputs[1]);
    const Tensor& counts = graph_.tensors[op.inputs[1]];
    const Shape& shape = graph_.tensors[output_].shape;
    if (!window.ok() || !pads || shape != graph_.tensors[sums->x].shape ||
        sums->factor !=
            OpenProduct({attributes.filter_height, attributes.filter_width}) ||
        window->rows.output != shape[1] || window->columns.output != shape[2] ||
        *pads != std::vector<int64_t>{0, 0, window->rows.pad_before, (*pads)[3],
                                      window->columns.pad_before, (*pads)[5], 0,
                                      0}) {
      return std::nullopt;
    }
    const Strides strides = BroadcastStrides(counts.shape, shape);
    for (int64_t i = 0; i < NumElements(shape); ++i) {
      const auto at = [&](int axis) {
        return i / NumElements(shape, axis + 1) % shape[axis];
      };
      const auto [top, bottom] = window->rows.Covered(static_cast<int>(at(1)));
      const auto [left, right] =
          window->columns.Covered(static_cast<int>(at(2)));
      int64_t place = 0;
      for (int axis = 0; axis < 4; ++axis) place += at(axis) * strides[axis];
      if (!IsAbout(counts.values<float>()[place],
                   (bottom - top) * (right - left)))
        return std::nullopt;
    }
    pool->inputs = {pad->inputs[0]};
    return pool;
  }

  // A product is better than a quotient, in integers and for folding.
  Raised Reciprocal(const Operator& op) {
    if (op.code != DIV) return std::nullopt;
    if (const Raised root = Maker(op.inputs[1], SQRT)) {
      if (NumberIn(op.inputs[0]) == 1 &&
          ShapeOf(output_) == ShapeOf(op.inputs[1])) {
        return Operator{RSQRT, root->inputs};
      }
      return Operator{
          MUL,
          {op.inputs[0], Emit({RSQRT, root->inputs}, ShapeOf(op.inputs[1]))}};
    }
    const auto factors = Reciprocals(graph_, op.inputs[1]);
    if (!factors) return std::nullopt;
    const Shape& shape = graph_.tensors[op.inputs[1]].shape;
    return Operator{MUL, {op.inputs[0], Floats(shape, *factors)}};
  }

  // An average pool is first raised as a sum: an average times its count.
  Raised Rescale(const Operator& op) {
    const auto second = ScalingOf(op);
    const auto first = second ? ScalingOf(Maker(second->x, MUL)) : std::nullopt;
    const Raised pool = first ? Maker(first->x, AVERAGE_POOL_2D) : std::nullopt;
    return pool && IsAbout(first->factor * second->factor, 1) ? pool
                                                              : std::nullopt;
  }

  TensorId BaseOfSquare(TensorId id) const {
    const Raised product = Maker(id, MUL);
    if (product && product->inputs[0] == product->inputs[1])
      return product->inputs[0];
    const Raised power = Maker(id, POW);
    return power && NumberIn(power->inputs[1]) == 2 ? power->inputs[0]
                                                    : kNoTensor;
  }

  // As the mean of squared differences. Flax takes the difference of two large
  // means, which integers would lose, and then clamps it at zero.
  Raised Variance(const Operator& op) {
    if (op.code == RELU) {
      const Raised mean = Maker(op.inputs[0], MEAN);
      return mean && Maker(mean->inputs[0], SQUARED_DIFFERENCE) ? mean
                                                                : std::nullopt;
    }
    Raised result = op.code == MEAN  ? op
                    : op.code == SUB ? Maker(op.inputs[0], MEAN)
                                     : Raised();
    const TensorId x = result ? BaseOfSquare(result->inputs[0]) : kNoTensor;
    if (x == kNoTensor) return std::nullopt;
    std::vector<TensorId> pair;
    if (op.code == SUB) {
      pair = {x, BaseOfSquare(op.inputs[1])};
      const auto axes = Reduces(op.inputs[0], MEAN, result->inputs[0]);
      if (!axes || Reduces(pair[1], MEAN, x) != axes) return std::nullopt;
    } else if (const Raised difference = Maker(x, SUB)) {
      pair = difference->inputs;
    } else {
      return std::nullopt;
    }
    result->inputs[0] = Emit({SQUARED_DIFFERENCE, pair}, ShapeOf(x));
    return result;
  }

  // x * (rsqrt(v) * gain) gets its gain last, where equalization can change it.
  Raised Gain(const Operator& op) {
    const Raised inner =
        op.code == MUL ? Maker(op.inputs[1], MUL) : std::nullopt;
    const auto match =
        inner ? MatchConstantOperand(graph_, *inner) : std::nullopt;
    if (!match || !Maker(match->computed, RSQRT) ||
        ShapeOf(op.inputs[0]) != ShapeOf(output_)) {
      return std::nullopt;
    }
    return Operator{
        MUL,
        {Emit({MUL, {op.inputs[0], match->computed}}, ShapeOf(output_)),
         match->constant}};
  }

  Raised Prelu(const Operator& op) {
    const auto test =
        op.code == SELECT_V2 ? producers_.find(op.inputs[0]) : producers_.end();
    if (test == producers_.end()) return std::nullopt;
    const Operator& sign = graph_.operators[test->second];
    const TensorId x = op.inputs[1];
    const Raised product = Maker(op.inputs[2], MUL);
    const auto match =
        product ? MatchConstantOperand(graph_, *product) : std::nullopt;
    if (!match || match->computed != x ||
        (sign.code != GREATER && sign.code != GREATER_EQUAL) ||
        sign.inputs[0] != x || NumberIn(sign.inputs[1]) != 0 ||
        ShapeOf(x) != ShapeOf(output_)) {
      return std::nullopt;
    }
    return Operator{PRELU, {x, match->constant}};
  }

  // A dense layer with heads is reshaped before it gets its bias and its scale.
  // Before the reshape, they fold into it.
  Raised Bias(const Operator& op) {
    const auto match = op.code == ADD || op.code == MUL
                           ? MatchConstantOperand(graph_, op)
                           : std::nullopt;
    Raised reshape = match ? Maker(match->computed, RESHAPE) : std::nullopt;
    if (!reshape || ShapeOf(match->computed) != ShapeOf(output_))
      return std::nullopt;
    const TensorId sums = reshape->inputs[0];
    if (!Maker(sums, FULLY_CONNECTED) && !moved_.contains(sums))
      return std::nullopt;
    const Tensor& constant = graph_.tensors[match->constant];
    const Shape& shape = graph_.tensors[output_].shape;
    Shape own = constant.shape;
    own.erase(own.begin(),
              std::ranges::find_if(own, [](int size) { return size != 1; }));
    const int count = OpenProduct(own);
    if (count != 1 && (count != ShapeOf(sums).back() ||
                       !std::equal(own.rbegin(), own.rend(), shape.rbegin()))) {
      return std::nullopt;
    }
    const std::span<const float> values = constant.values<float>();
    reshape->inputs[0] =
        Emit({op.code, {sums, Floats({count}, {values.begin(), values.end()})}},
             ShapeOf(sums));
    moved_.insert(reshape->inputs[0]);
    return reshape;
  }

  Subgraph& graph_;
  float tolerance_;
  std::map<TensorId, size_t> producers_;
  std::set<TensorId> moved_;
  TensorId output_ = kNoTensor;
};

}  // namespace

void RaisePatterns(Model& model, bool has_halves) {
  // A bfloat16 constant has eight bits.
  const float tolerance = has_halves ? 0x1p-8F : kFloat32Tolerance;
  for (Subgraph& graph : model.subgraphs) FoldConstants(graph);
  SinkConstants(model);
  for (Subgraph& graph : model.subgraphs) {
    if (graph.is_region) continue;
    FoldConstants(graph);
    RemoveIdentities(graph);
    RaiseActivations(graph, tolerance);
    Raiser(graph, tolerance).Run();
    FoldBatchNorm(graph);
    FuseActivations(graph);
    RemoveDeadCode(graph);
    DropUnusedTensors(graph);
  }
}

}  // namespace qcast
