// LSTMs, RNNs and SVDF, which keep state in variable tensors. Their weights may
// be quantized, which makes them hybrid.

#include "ir/recurrent.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/convert.h"
#include "ir/geometry.h"
#include "kernels/reference/integer/hybrid.h"
#include "kernels/reference/kernels.h"

namespace qcast::reference {
namespace {

using Vector = std::vector<float>;

float Sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

absl::StatusOr<std::function<float(float)>> ActivationOf(
    const Attributes& attributes) {
  if (attributes.activation == Activation::TANH) {
    return [](float x) { return std::tanh(x); };
  }
  QCAST_ASSIGN_OR_RETURN(const Range clamp, FusedClamp(attributes));
  return [clamp](float x) { return clamp.Clamp(x); };
}

// sums += weights * values
void MultiplyAdd(const Node& node, int input, const float* values,
                 Vector& sums) {
  if (sums.empty()) return;
  const Operand& weights = node.input(input);
  const int64_t depth = weights.size() / std::ssize(sums);
  if (weights.quantization != nullptr) {
    return integer::HybridMultiplyAdd(node, weights, {values, values + depth},
                                      sums);
  }
  for (int64_t row = 0; row < std::ssize(sums); ++row) {
    sums[row] += static_cast<float>(std::inner_product(
        values, values + depth, weights.as<float>() + row * depth, 0.0));
  }
}

Tensor RealValues(const Operand& operand) {
  return *ToFloat32(operand.Copy(""));
}

// values[i] = combine(values[i], operand[i]), if the node has that input.
template <typename Combine>
void Apply(const Node& node, int input, Vector& values, Combine combine) {
  if (!node.has_input(input)) return;
  std::ranges::transform(values, RealValues(node.input(input)).values<float>(),
                         values.begin(), combine);
}

void Clip(std::span<float> values, float limit) {
  if (!(limit > 0)) return;
  for (float& value : values) value = std::clamp(value, -limit, limit);
}

void Normalize(Vector& values) {
  constexpr double kEpsilon = 1e-8;
  const auto count = static_cast<double>(values.size());
  const double mean =
      std::accumulate(values.begin(), values.end(), 0.0) / count;
  double variance = 0;
  for (const float value : values) {
    variance += std::pow(value - mean, 2) / count;
  }
  for (float& value : values) {
    value = static_cast<float>((value - mean) / std::sqrt(variance + kEpsilon));
  }
}

// sums += weights * one row of an input, if the node has those weights.
void AddRow(const Node& node, int input, int64_t row, int weights,
            Vector& sums) {
  if (!node.has_input(weights)) return;
  const Operand& rows = node.input(input);
  MultiplyAdd(node, weights, rows.as<float>() + row * rows.shape.back(), sums);
}

// One batch item of an RNN.
class RnnCell {
 public:
  RnnCell(const Node& node, const LstmSizes& sizes, int64_t item,
          std::function<float(float)> activation)
      : node_(node),
        state_(node.input(rnn::kState)
                   .floats()
                   .subspan(item * sizes.cells, sizes.cells)),
        activation_(std::move(activation)) {}

  void Step(int64_t row, float* output) {
    Vector sums(state_.size());
    Apply(node_, rnn::kBias, sums, std::plus());
    AddRow(node_, 0, row, rnn::kInputWeights, sums);
    AddRow(node_, rnn::kAuxiliaryInput, row, rnn::kAuxiliaryWeights, sums);
    MultiplyAdd(node_, rnn::kRecurrentWeights, state_.data(), sums);
    std::ranges::transform(sums, state_.begin(), activation_);
    std::ranges::copy(state_, output);
  }

 private:
  const Node& node_;
  std::span<float> state_;
  std::function<float(float)> activation_;
};

// One batch item of an LSTM.
class LstmCell {
 public:
  LstmCell(const Node& node, const LstmSizes& sizes, int64_t item,
           std::function<float(float)> activation)
      : node_(node),
        state_(node.input(lstm::kOutputState)
                   .floats()
                   .subspan(item * sizes.outputs, sizes.outputs)),
        cell_(node.input(lstm::kCellState)
                  .floats()
                  .subspan(item * sizes.cells, sizes.cells)),
        activation_(std::move(activation)) {}

  void Step(int64_t row, float* output) {
    const Vector forget = Gate(lstm::kForgetGate, row);
    const Vector update = Gate(lstm::kCellGate, row);
    const bool coupled = !node_.has_input(lstm::kInputWeights);
    const Vector admit = coupled ? Vector() : Gate(lstm::kInputGate, row);
    for (size_t i = 0; i < cell_.size(); ++i) {
      cell_[i] = forget[i] * cell_[i] +
                 (coupled ? 1 - forget[i] : admit[i]) * update[i];
    }
    Clip(cell_, node_.attributes().cell_clip);
    if (node_.trace) node_.trace(node_.op->inputs[lstm::kCellState], cell_);

    Vector hidden = Gate(lstm::kOutputGate, row);
    for (size_t i = 0; i < cell_.size(); ++i) {
      hidden[i] *= activation_(cell_[i]);
    }
    TraceIntermediate(lstm::kHidden, hidden);
    if (node_.has_input(lstm::kProjectionWeights)) {
      Vector projected(state_.size());
      MultiplyAdd(node_, lstm::kProjectionWeights, hidden.data(), projected);
      Apply(node_, lstm::kProjectionBias, projected, std::plus());
      Clip(projected, node_.attributes().proj_clip);
      hidden = projected;
    }
    std::ranges::copy(hidden, state_.begin());
    std::ranges::copy(hidden, output);
  }

 private:
  Vector Gate(int gate, int64_t row) const {
    Vector sums(cell_.size());
    if (node_.has_input(lstm::Peephole(gate))) {
      sums.assign(cell_.begin(), cell_.end());
      Apply(node_, lstm::Peephole(gate), sums, std::multiplies());
    }
    AddRow(node_, 0, row, lstm::kInputWeights + gate, sums);
    AddRow(node_, lstm::kAuxiliaryInput, row, lstm::kAuxiliaryWeights + gate,
           sums);
    MultiplyAdd(node_, lstm::kRecurrentWeights + gate, state_.data(), sums);
    TraceIntermediate(gate, sums);
    if (node_.has_input(lstm::kNormWeights + gate)) {
      Normalize(sums);
      Apply(node_, lstm::kNormWeights + gate, sums, std::multiplies());
    }
    Apply(node_, lstm::kBiases + gate, sums, std::plus());
    for (float& sum : sums) {
      sum = gate == lstm::kCellGate ? activation_(sum) : Sigmoid(sum);
    }
    return sums;
  }

  void TraceIntermediate(int index, Vector& values) const {
    if (node_.trace && index < std::ssize(node_.op->intermediates)) {
      node_.trace(node_.op->intermediates[index], values);
    }
  }

  const Node& node_;
  std::span<float> state_;
  std::span<float> cell_;
  std::function<float(float)> activation_;
};

template <typename Cell, auto kSizesOf>
absl::Status Recur(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const auto activation,
                         ActivationOf(node.attributes()));
  for (int backward = 0; const Node& direction : Directions(node)) {
    QCAST_ASSIGN_OR_RETURN(const LstmSizes sizes, kSizesOf(direction));
    const Operand& output =
        node.output(node.attributes().merge_outputs ? 0 : backward);
    const int64_t width = output.shape.back();
    float* results = output.as<float>() + backward * (width - sizes.outputs);
    for (int64_t item = 0; item < sizes.batch; ++item) {
      Cell cell(direction, sizes, item, activation);
      for (int64_t i = 0; i < sizes.steps; ++i) {
        const int64_t step = backward != 0 ? sizes.steps - 1 - i : i;
        const int64_t row = sizes.time_major ? step * sizes.batch + item
                                             : item * sizes.steps + step;
        cell.Step(row, results + row * width);
      }
    }
    ++backward;
  }
  return absl::OkStatus();
}

// Each filter keeps the last few values of its feature, oldest first.
absl::Status Svdf(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const auto activation,
                         ActivationOf(node.attributes()));
  const Operand& input = node.input(0);
  const Tensor time = RealValues(node.input(svdf::kTimeWeights));
  const int64_t memory = time.shape[1];
  const int rank = node.attributes().rank;
  float* history = node.input(svdf::kState).as<float>();
  float* result = node.output().as<float>();
  for (int64_t item = 0; item < input.shape[0]; ++item) {
    Vector features(time.shape[0]);
    MultiplyAdd(node, svdf::kFeatureWeights,
                input.as<float>() + item * input.shape[1], features);
    if (node.trace) node.trace(node.op->inputs[svdf::kState], features);
    Vector sums(features.size() / rank);
    for (size_t filter = 0; filter < features.size();
         ++filter, history += memory) {
      std::shift_left(history, history + memory, 1);
      history[memory - 1] = features[filter];
      sums[filter / rank] += static_cast<float>(
          std::inner_product(history, history + memory,
                             &time.values<float>()[filter * memory], 0.0));
    }
    Apply(node, svdf::kBias, sums, std::plus());
    result = std::ranges::transform(sums, result, activation).out;
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Entry> RecurrentKernels() {
  using enum OpCode;
  constexpr Function kLstm = Recur<LstmCell, SizesOfLstm>;
  constexpr Function kRnn = Recur<RnnCell, SizesOfRnn>;
  return {{LSTM, kLstm},
          {UNIDIRECTIONAL_SEQUENCE_LSTM, kLstm},
          {BIDIRECTIONAL_SEQUENCE_LSTM, kLstm},
          {RNN, kRnn},
          {UNIDIRECTIONAL_SEQUENCE_RNN, kRnn},
          {BIDIRECTIONAL_SEQUENCE_RNN, kRnn},
          {SVDF, Svdf}};
}

}  // namespace qcast::reference
