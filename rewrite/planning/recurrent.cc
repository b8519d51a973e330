#include "ir/recurrent.h"

#include <algorithm>
#include <cmath>

#include "quant/choose.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

constexpr StorageType kInt16Weights = StorageType::Int16().Narrow();

// The integer LSTM has a tanh for cell scales from 2^-15 to 2^-9.
constexpr int kLeastCellExponent = -15;
constexpr int kGreatestCellExponent = -9;

// The output of its layer norm has ten fraction bits.
constexpr double kNormScale = 0x1p-10;

// SVDF's time weights use ten of their bits, which leaves room for the sums.
constexpr int kLargestTimeWeight = 512;

// Plans a matrix or vector, with the bias that is added to its products.
absl::Status PlanWeights(const Context& context, const Operator& op, int index,
                         StorageType storage, OperatorPlan& step, int bias = -1,
                         double input_scale = 1) {
  if (op.input(index) == kNoTensor) return absl::OkStatus();
  const Tensor& weights = context.graph.tensors[op.inputs[index]];
  WeightTypeOptions options = {
      .storage = storage, .input_scale = input_scale, .rules = context.rules()};
  if (op.input(bias) != kNoTensor) {
    options.bias = context.graph.tensors[op.inputs[bias]].values<float>();
  }
  QCAST_ASSIGN_OR_RETURN(
      UniformType type,
      ChooseWeightType(weights.values<float>(), weights.shape, options));
  // Weights that have been rounded already stay on their grid.
  if (const auto& grid = weights.grid;
      grid && !grid->axis() && grid->storage() == storage &&
      grid->zero_point() == 0 && grid->scale() * (1 + 1e-6) >= type.scale() &&
      context.rules().Check(*grid).ok())
    type = *grid;
  step.inputs[index] = type;
  if (op.input(bias) == kNoTensor) return absl::OkStatus();
  QCAST_ASSIGN_OR_RETURN(step.inputs[bias],
                         UniformType::PerTensor(StorageType::Int32(),
                                                input_scale * type.scale(), 0));
  return absl::OkStatus();
}

int CellExponent(const Context& context, const Operator& op) {
  const float magnitude =
      context.ranges[op.inputs[lstm::kCellState]].observed.magnitude();
  return static_cast<int>(std::ceil(std::log2(std::max(magnitude, 1.0F)))) +
         kLeastCellExponent;
}

absl::Status PlanLstm(const Context& context, const Operator& op,
                      OperatorPlan& step) {
  constexpr StorageType kInt8Weights = StorageType::Int8().Narrow();
  step.intermediates.resize(lstm::kIntermediates);
  for (int gate = 0; gate < lstm::kGates; ++gate) {
    const int bias = lstm::kBiases + gate;
    const bool has_norm = op.input(lstm::kNormWeights + gate) != kNoTensor;
    QCAST_RETURN_IF_ERROR(PlanWeights(context, op, lstm::kInputWeights + gate,
                                      kInt8Weights, step, has_norm ? -1 : bias,
                                      step.inputs[0]->scale()));
    QCAST_RETURN_IF_ERROR(PlanWeights(
        context, op, lstm::kRecurrentWeights + gate, kInt8Weights, step));
    QCAST_RETURN_IF_ERROR(
        PlanWeights(context, op, lstm::Peephole(gate), kInt16Weights, step));
    QCAST_RETURN_IF_ERROR(PlanWeights(context, op, lstm::kNormWeights + gate,
                                      kInt16Weights, step, bias, kNormScale));
    QCAST_ASSIGN_OR_RETURN(
        step.intermediates[gate],
        ChooseActivationType(context.ranges[op.intermediates[gate]].observed,
                             StorageType::Int16(), context.rules()));
  }
  std::optional<UniformType>& hidden = step.intermediates[lstm::kHidden];
  // Without a projection the hidden bytes are the output. With one, the kernel
  // negates their zero point, so it has to be zero.
  hidden = step.inputs[lstm::kOutputState] = step.outputs[0];
  if (op.input(lstm::kProjectionWeights) != kNoTensor) {
    const float magnitude =
        context.ranges[op.intermediates[lstm::kHidden]].observed.magnitude();
    QCAST_ASSIGN_OR_RETURN(hidden,
                           ChooseWeightType({&magnitude, 1}, {},
                                            {.storage = StorageType::Int8(),
                                             .rules = context.rules()}));
    QCAST_RETURN_IF_ERROR(PlanWeights(context, op, lstm::kProjectionWeights,
                                      kInt8Weights, step, lstm::kProjectionBias,
                                      hidden->scale()));
  }
  QCAST_ASSIGN_OR_RETURN(
      step.inputs[lstm::kCellState],
      UniformType::PerTensor(StorageType::Int16(),
                             std::ldexp(1, CellExponent(context, op)), 0));
  return absl::OkStatus();
}

absl::Status PlanSvdf(const Context& context, const Operator& op,
                      OperatorPlan& step) {
  QCAST_ASSIGN_OR_RETURN(
      const UniformType state,
      ChooseActivationType(context.ranges[op.inputs[svdf::kState]].observed,
                           StorageType::Int16(), context.rules()));
  step.inputs[svdf::kState] = state;
  QCAST_RETURN_IF_ERROR(PlanWeights(context, op, svdf::kFeatureWeights,
                                    StorageType::Int8().Narrow(), step));
  // The kernel's RELU is only the clamp at the lowest code.
  QCAST_ASSIGN_OR_RETURN(
      step.outputs[0],
      ChooseActivationType({0, std::max(step.outputs[0]->range().max, 0.0F)},
                           StorageType::Int8(), context.rules()));
  return PlanWeights(
      context, op, svdf::kTimeWeights,
      *StorageType::Int16().WithRange(-kLargestTimeWeight, kLargestTimeWeight),
      step, svdf::kBias, state.scale());
}

}  // namespace

std::string RecurrentObstacle(const Context& context, const Operator& op) {
  using enum Activation;
  const std::vector<TensorId> states = InputsWithRole(op, Role::kState);
  const bool is_svdf = op.code == OpCode::SVDF;
  if (states.size() != (is_svdf ? 1U : 2U) ||
      std::ranges::any_of(states, [&](TensorId id) {
        return context.uses.sole_consumer(id) == Uses::kNone ||
               context.uses.producer(id) != Uses::kNone ||
               std::ranges::count(context.graph.inputs, id) > 0;
      })) {
    return "its state is not its own";
  }
  if (is_svdf) {
    if (context.rules().symmetric) {
      return "the integer SVDF has no symmetric output";
    }
    return op.attributes.activation == RELU
               ? ""
               : "the integer SVDF has only the RELU activation";
  }
  if (op.attributes.activation != TANH) {
    return "the integer LSTM has only the TANH activation";
  }
  if (op.intermediates.size() != lstm::kIntermediates) {
    return "it does not have five intermediates";
  }
  if (const TensorId projection = op.input(lstm::kProjectionWeights);
      projection != kNoTensor &&
      op.input(lstm::Peephole(lstm::kOutputGate)) != kNoTensor) {
    const Shape& shape = context.graph.tensors[projection].shape;
    if (shape.size() != 2 || shape[0] != shape[1]) {
      return "with a projection, LiteRT's integer LSTM misplaces its peepholes";
    }
  }
  const bool needs_inner_ranges =
      op.input(lstm::kProjectionWeights) != kNoTensor ||
      op.input(lstm::kNormWeights + lstm::kOutputGate) != kNoTensor;
  if (needs_inner_ranges &&
      !context.ranges[op.intermediates[lstm::kHidden]].is_known()) {
    return context.gap;
  }
  return CellExponent(context, op) > kGreatestCellExponent
             ? "its cell state passes 64, the integer LSTM's limit"
             : "";
}

absl::Status PlanRecurrent(const Context& context, const Operator& op,
                           OperatorPlan& step) {
  return op.code == OpCode::SVDF ? PlanSvdf(context, op, step)
                                 : PlanLstm(context, op, step);
}

}  // namespace qcast::planning
