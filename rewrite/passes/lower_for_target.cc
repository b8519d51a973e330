#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/match.h"
#include "ir/recurrent.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

using enum OpCode;

// TFLite Micro joins at most ten tensors at once.
constexpr int kMaxJoined = 8;

// Writes other operators in the place of one. Each method returns false, having
// changed nothing, where it does not apply.
class Lowering {
 public:
  Lowering(Subgraph& graph, const OptimizeOptions& options, const Operator& op)
      : graph_(graph), options_(options), op_(op) {}

  // The operator itself if it has no equal form that the target has.
  std::vector<Operator> Run() && {
    if (!IsPlainFloat(graph_, op_) || !IsLacking() || !Lower()) return {op_};
    // The last tensor that was added stood in for the output.
    steps_.back().outputs = op_.outputs;
    for (Operator& step : steps_) InheritNames(graph_, op_, step);
    return std::move(steps_);
  }

 private:
  bool IsLacking() const {
    // The integer kernels return any code for a quotient of under one step.
    if (op_.code == DIV) return true;
    if (op_.code == SPACE_TO_BATCH_ND) {
      return options_.target.Demands(op_.code, Limit::kNoPadding);
    }
    return !options_.Allows(op_.code) &&
           (options_.integer_only ||
            !options_.target.Allows(op_.code, Form::kFloat));
  }

  bool Lower() {
    const OpDescription& description = *FindDescription(op_.code);
    if (description.only_clamps) return Clamp(description.responsive_range);
    const TensorId x = op_.inputs[0];
    switch (op_.code) {
      case SQUARE:
        return Multiply(x);
      case POW:
        return IsScalar(op_.inputs[1], 2) && Multiply(x);
      case NEG:
        return Multiply(Scalar(-1));
      case DIV:
        return MultiplyByReciprocal();
      case ADD_N:
        return AddInTurn();
      case SELECT:
        return SelectWithBroadcast();
      case TILE:
      case BROADCAST_TO:
        return Repeat();
      case MEAN:
        return PoolWholeImage();
      case SPACE_TO_BATCH_ND:
        return PadFirst();
      case GELU:
        return GeluByLogistic();
      case HARD_SWISH:
        return HardSwishByRamp();
      default:
        return false;
    }
  }

  const Tensor& input(int index) const {
    return graph_.tensors[op_.inputs[index]];
  }
  const Tensor& output() const { return graph_.tensors[op_.outputs[0]]; }

  bool IsScalar(TensorId id, float value) const {
    const Tensor& tensor = graph_.tensors[id];
    return IsFloatConstant(graph_, id) && tensor.num_elements() == 1 &&
           tensor.rank() <= input(0).rank() &&
           tensor.values<float>()[0] == value;
  }

  TensorId Scalar(float value) {
    return AddTensor(
        graph_, MakeConstant(absl::StrCat(output().name, "/", value),
                             ElementType::FLOAT32, {}, std::vector{value}));
  }

  // Returns the result, which is shaped like the output.
  TensorId Emit(OpCode code, std::vector<TensorId> inputs,
                Attributes attributes = {}) {
    const TensorId result = AddTensor(
        graph_, ActivationLike(output(), absl::StrCat("/step", steps_.size())));
    steps_.push_back({.code = code,
                      .inputs = std::move(inputs),
                      .outputs = {result},
                      .attributes = std::move(attributes)});
    return result;
  }

  bool Clamp(const Range& range) {
    if (!options_.Allows(MAXIMUM) || !options_.Allows(MINIMUM)) return false;
    const TensorId raised = Emit(MAXIMUM, {op_.inputs[0], Scalar(range.min)});
    if (std::isfinite(range.max)) Emit(MINIMUM, {raised, Scalar(range.max)});
    return true;
  }

  bool Multiply(TensorId factor) {
    if (!options_.Allows(MUL)) return false;
    Emit(MUL, {op_.inputs[0], factor},
         {.activation = op_.attributes.activation});
    return true;
  }

  bool MultiplyByReciprocal() {
    const auto factors = Reciprocals(graph_, op_.inputs[1]);
    if (!factors) return false;
    return Multiply(AddTensor(
        graph_, MakeConstant(input(1).name + "/reciprocal",
                             ElementType::FLOAT32, input(1).shape, *factors)));
  }

  // x * sigmoid(a * x + b * x^3). That is the approximate GELU itself, and with
  // Page's coefficients (1977) it is within 0.0005 of the exact one.
  bool GeluByLogistic() {
    if (!options_.Allows(MUL) || !options_.Allows(ADD) ||
        !options_.Allows(LOGISTIC)) {
      return false;
    }
    const bool is_approximate = op_.attributes.approximate;
    const float a = is_approximate ? 1.5957691F : 1.5976F;
    const float b = is_approximate ? 0.0713548F : 0.070566F;
    // The gate is 0 or 1 beyond this, so the cube need not follow outliers.
    constexpr float kReach = 4;
    const TensorId x = op_.inputs[0];
    const TensorId t = Emit(MUL, {x, Scalar(1 / kReach)},
                            {.activation = Activation::RELU_N1_TO_1});
    const TensorId square = Emit(MUL, {t, t});
    const TensorId bend =
        Emit(MUL, {square, Scalar(b * kReach * kReach * kReach)});
    const TensorId slope = Emit(ADD, {bend, Scalar(a * kReach)});
    Emit(MUL, {x, Emit(LOGISTIC, {Emit(MUL, {t, slope})})});
    return true;
  }

  bool HardSwishByRamp() {
    if (!options_.Allows(MUL) || !options_.Allows(ADD)) return false;
    const TensorId ramp = Emit(ADD, {op_.inputs[0], Scalar(3)},
                               {.activation = Activation::RELU6});
    return Multiply(Emit(MUL, {ramp, Scalar(1.0F / 6)}));
  }

  bool AddInTurn() {
    if (!options_.Allows(ADD) || op_.inputs.size() < 2) return false;
    TensorId sum = op_.inputs[0];
    for (size_t i = 1; i < op_.inputs.size(); ++i) {
      sum = Emit(ADD, {sum, op_.inputs[i]});
    }
    return true;
  }

  // The two differ in how they broadcast a shorter condition.
  bool SelectWithBroadcast() {
    if (!options_.target.Runs(SELECT_V2, options_.form()) ||
        (input(0).rank() != 0 && input(0).rank() != output().rank())) {
      return false;
    }
    Emit(SELECT_V2, op_.inputs);
    return true;
  }

  TensorId Join(const std::vector<TensorId>& parts, int axis) {
    Shape shape = graph_.tensors[parts[0]].shape;
    shape[axis] = 0;
    for (const TensorId id : parts) {
      shape[axis] += graph_.tensors[id].shape[axis];
    }
    const TensorId joined = Emit(CONCATENATION, parts, {.axis = axis});
    graph_.tensors[joined].shape = shape;
    graph_.tensors[joined].shape_signature.clear();
    return joined;
  }

  TensorId Repeated(TensorId id, int axis, int count) {
    if (count == 1) return id;
    if (count <= kMaxJoined) return Join(std::vector(count, id), axis);
    std::vector<TensorId> parts(2, Repeated(id, axis, count / 2));
    if (count % 2 == 1) parts.push_back(id);
    return Join(parts, axis);
  }

  bool Repeat() {
    const Shape from = input(0).shape;
    const Shape to = output().shape;
    if (!options_.Allows(CONCATENATION) || !input(1).is_constant() ||
        !IsStatic(input(0)) || from.size() != to.size() || from == to ||
        !std::ranges::equal(from, to, [](int size, int result) {
          return size > 0 && result >= size && result % size == 0;
        })) {
      return false;
    }
    TensorId result = op_.inputs[0];
    for (int axis = 0; axis < std::ssize(from); ++axis) {
      result = Repeated(result, axis, to[axis] / from[axis]);
    }
    return true;
  }

  bool PoolWholeImage() {
    const Shape image = input(0).shape;
    const bool keeps_rank = op_.attributes.keep_dims;
    if (!options_.Allows(AVERAGE_POOL_2D) || image.size() != 4 ||
        (!keeps_rank && !options_.Allows(RESHAPE)) || !IsStatic(input(0), 1) ||
        ConstantInts(graph_, op_.inputs[1]) != std::vector<int64_t>{1, 2}) {
      return false;
    }
    const TensorId pooled = Emit(AVERAGE_POOL_2D, {op_.inputs[0]},
                                 {.padding = Padding::VALID,
                                  .stride_h = 1,
                                  .stride_w = 1,
                                  .filter_height = image[1],
                                  .filter_width = image[2]});
    if (keeps_rank) return true;
    Tensor& tensor = graph_.tensors[pooled];
    for (Shape* shape : {&tensor.shape, &tensor.shape_signature}) {
      if (!shape->empty()) shape->insert(shape->begin() + 1, 2, 1);
    }
    Emit(RESHAPE, {pooled, AddInt32Constant(graph_, output().name + "/shape",
                                            {-1, image[3]})});
    return true;
  }

  TensorId Paddings(const char* suffix, const std::vector<int>& sizes) {
    const TensorId id = AddInt32Constant(graph_, output().name + suffix, sizes);
    graph_.tensors[id].shape = {static_cast<int>(sizes.size() / 2), 2};
    return id;
  }

  bool PadFirst() {
    Tensor padded = ActivationLike(input(0), "/padded");
    const auto given = ConstantInts(graph_, op_.inputs[2]);
    if (!given || std::ranges::count(*given, 0) == std::ssize(*given) ||
        std::ssize(*given) > int64_t{2} * (padded.rank() - 1) ||
        !IsStatic(padded, 1)) {
      return false;
    }
    // The given ones start after the batch axis.
    std::vector<int> sizes(2 * padded.shape.size());
    std::ranges::copy(*given, sizes.begin() + 2);
    for (size_t i = 2; i < sizes.size(); ++i) {
      const int64_t size = int64_t{padded.shape[i / 2]} + sizes[i];
      if (sizes[i] < 0 || !std::in_range<int>(size)) return false;
      padded.shape[i / 2] = static_cast<int>(size);
      if (!padded.shape_signature.empty()) {
        padded.shape_signature[i / 2] = padded.shape[i / 2];
      }
    }
    const TensorId id =
        Emit(PAD, {op_.inputs[0], Paddings("/paddings", sizes)});
    graph_.tensors[id] = std::move(padded);
    Emit(SPACE_TO_BATCH_ND,
         {id, op_.inputs[1],
          Paddings("/zeros", std::vector<int>(given->size()))});
    return true;
  }

  Subgraph& graph_;
  const OptimizeOptions& options_;
  const Operator& op_;
  std::vector<Operator> steps_;
};

}  // namespace

void LowerForTarget(Subgraph& graph, const OptimizeOptions& options) {
  for (Operator& op : std::exchange(graph.operators, {})) {
    // Older files end the list before the layer norm's weights.
    if (op.inputs.size() == lstm::kNormWeights &&
        options.target.Demands(op.code, Limit::kPlainLstm)) {
      op.inputs.resize(lstm::kInputs, kNoTensor);
    }
    std::ranges::move(Lowering(graph, options, op).Run(),
                      std::back_inserter(graph.operators));
  }
}

}  // namespace qcast
