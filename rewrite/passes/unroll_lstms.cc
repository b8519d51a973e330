#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "ir/match.h"
#include "ir/recurrent.h"
#include "rewrite/passes.h"
#include "rewrite/replacement.h"

namespace qcast {
namespace {

using enum OpCode;

// Each gate has its own layers, and so its own scales. Those that read the
// input take all steps at once.
class Unroller {
 public:
  Unroller(Subgraph& graph, const Operator& op, const LstmSizes& sizes)
      : op_(op), sizes_(sizes), steps_(graph, op) {}

  std::vector<Operator> Run() && {
    const auto [count, batch, inputs, cells, outputs, time_major] = sizes_;
    const bool transposes = !time_major && batch > 1;
    TensorId x = op_.inputs[0];
    if (transposes) x = SwapTimeAndBatch(x, {count, batch, inputs});
    x = steps_.Reshape(x, {count * batch, inputs});
    for (int gate = 0; gate < lstm::kGates; ++gate) {
      if (!Has(lstm::kInputWeights + gate)) continue;
      sums_[gate] = steps_.Add(FULLY_CONNECTED,
                               {x, op_.inputs[lstm::kInputWeights + gate],
                                op_.inputs[lstm::kBiases + gate]},
                               {count * batch, cells});
    }
    std::vector<TensorId> results(count);
    for (int step = 0; step < count; ++step) results[step] = Step(step);
    const TensorId all =
        steps_.Add(CONCATENATION, results, {count * batch, outputs});
    const Shape by_time = {count, batch, outputs};
    const Shape by_batch = {batch, count, outputs};
    const TensorId sequence =
        steps_.Reshape(all, time_major || transposes ? by_time : by_batch);
    if (transposes) SwapTimeAndBatch(sequence, by_batch);
    return steps_.Finish();
  }

 private:
  bool Has(int input) const { return op_.input(input) != kNoTensor; }

  TensorId SwapTimeAndBatch(TensorId id, const Shape& shape) {
    return steps_.Add(TRANSPOSE, {id, steps_.Ints({1, 0, 2})}, shape);
  }

  TensorId Scalar(float value) {
    return steps_.Constant(
        MakeConstant("", ElementType::FLOAT32, {}, std::vector{value}));
  }

  // With a value for each cell.
  TensorId Apply(OpCode code, std::vector<TensorId> inputs) {
    return steps_.Add(code, std::move(inputs), {sizes_.batch, sizes_.cells});
  }

  TensorId Clip(TensorId id, float bound, int width) {
    const Shape shape = {sizes_.batch, width};
    const TensorId raised = steps_.Add(MAXIMUM, {id, Scalar(-bound)}, shape);
    return steps_.Add(MINIMUM, {raised, Scalar(bound)}, shape);
  }

  TensorId Gate(int gate, int step) {
    const TensorId start = steps_.Ints({step * sizes_.batch, 0});
    TensorId sum = Apply(
        SLICE, {sums_[gate], start, steps_.Ints({sizes_.batch, sizes_.cells})});
    if (hidden_ != kNoTensor) {
      const TensorId weights = op_.inputs[lstm::kRecurrentWeights + gate];
      sum = Apply(ADD,
                  {sum, Apply(FULLY_CONNECTED, {hidden_, weights, kNoTensor})});
    }
    if (cell_ != kNoTensor && Has(lstm::Peephole(gate))) {
      sum = Apply(ADD,
                  {sum, Apply(MUL, {cell_, op_.inputs[lstm::Peephole(gate)]})});
    }
    return Apply(gate == lstm::kCellGate ? TANH : LOGISTIC, {sum});
  }

  TensorId Step(int step) {
    const TensorId forget = Gate(lstm::kForgetGate, step);
    const TensorId admit = Has(lstm::kInputWeights + lstm::kInputGate)
                               ? Gate(lstm::kInputGate, step)
                               : Apply(SUB, {Scalar(1), forget});
    const TensorId news = Apply(MUL, {admit, Gate(lstm::kCellGate, step)});
    cell_ = step == 0 ? news : Apply(ADD, {Apply(MUL, {forget, cell_}), news});
    // A cell grows by at most one in a step.
    const float clip = op_.attributes.cell_clip;
    if (clip > 0 && clip < static_cast<float>(step + 1)) {
      cell_ = Clip(cell_, clip, sizes_.cells);
    }
    const TensorId show = Gate(lstm::kOutputGate, step);
    hidden_ = Apply(MUL, {show, Apply(TANH, {cell_})});
    if (!Has(lstm::kProjectionWeights)) return hidden_;
    hidden_ = steps_.Add(FULLY_CONNECTED,
                         {hidden_, op_.inputs[lstm::kProjectionWeights],
                          op_.input(lstm::kProjectionBias)},
                         {sizes_.batch, sizes_.outputs});
    if (op_.attributes.proj_clip > 0) {
      hidden_ = Clip(hidden_, op_.attributes.proj_clip, sizes_.outputs);
    }
    return hidden_;
  }

  const Operator& op_;
  LstmSizes sizes_;
  Replacement steps_;
  std::array<TensorId, lstm::kGates> sums_ = {};  // Of the input, by gate.
  // None stands for zeros.
  TensorId hidden_ = kNoTensor;
  TensorId cell_ = kNoTensor;
};

// Nothing unless the operator is an LSTM that can be unrolled. One with a
// single step is of use only for the state that it keeps.
std::optional<LstmSizes> SizesToUnroll(const Subgraph& graph, const Uses& uses,
                                       const Operator& op) {
  if (op.code != UNIDIRECTIONAL_SEQUENCE_LSTM || !IsPlainFloat(graph, op) ||
      !IsStatic(graph.tensors[op.inputs[0]]) ||
      op.attributes.activation != Activation::TANH ||
      op.input(lstm::kNormWeights + lstm::kOutputGate) != kNoTensor ||
      !std::ranges::all_of(InputsWithRole(op, Role::kState), [&](TensorId id) {
        return graph.tensors[id].is_variable &&
               uses.producer(id) == Uses::kNone &&
               uses.sole_consumer(id) != Uses::kNone;
      })) {
    return std::nullopt;
  }
  const absl::StatusOr<LstmSizes> sizes = SizesOfLstm(DeclaredNode(graph, op));
  return sizes.ok() && sizes->steps > 1 ? std::optional(*sizes) : std::nullopt;
}

}  // namespace

void UnrollLstms(Subgraph& graph, const Target& target) {
  if (!target.Demands(UNIDIRECTIONAL_SEQUENCE_LSTM, Limit::kNoVariables))
    return;
  const Uses uses(graph);
  for (Operator& op : std::exchange(graph.operators, {})) {
    if (const auto sizes = SizesToUnroll(graph, uses, op)) {
      std::ranges::move(Unroller(graph, op, *sizes).Run(),
                        std::back_inserter(graph.operators));
    } else {
      graph.operators.push_back(std::move(op));
    }
  }
}

}  // namespace qcast
