// The LSTM on int8 data. Its gates are Q3.12 before their curves and Q0.15
// after, and its cell is int16 at a power of two.

#include <array>
#include <cmath>

#include "ir/recurrent.h"
#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/integer/sums.h"
#include "kernels/reference/integer/tables.h"

namespace qcast::integer {
namespace {

using Shorts = std::vector<int16_t>;

constexpr int kGateBits = 3;  // Before the point.
constexpr float kGateScale = 0x1p-12F;

// An intermediate carries only a type. A node that has them lists them after
// its inputs; null otherwise.
const Operand* Intermediate(const Node& node, int index) {
  index += lstm::kInputs;
  return node.has_input(index) && IsActivation(node.input(index))
             ? node.inputs[index]
             : nullptr;
}

bool HasLayerNorm(const Node& node) {
  return node.has_input(lstm::kNormWeights + lstm::kForgetGate);
}

// Whether the operands have the types of the one integer form.
bool IsInteger(const Node& node) {
  const auto absent_or = [&](int index, ElementType type) {
    return !node.has_input(index) ||
           (type == ElementType::INT32 ? node.input(index).type == type
                                       : IsSymmetric(node.input(index), type));
  };
  for (int gate = 0; gate < lstm::kGates; ++gate) {
    const bool is_normalized =
        HasLayerNorm(node) && node.has_input(lstm::kInputWeights + gate);
    if (!absent_or(lstm::kInputWeights + gate, ElementType::INT8) ||
        !absent_or(lstm::kRecurrentWeights + gate, ElementType::INT8) ||
        !absent_or(lstm::Peephole(gate), ElementType::INT16) ||
        !absent_or(lstm::kBiases + gate, ElementType::INT32) ||
        !absent_or(lstm::kNormWeights + gate, ElementType::INT16) ||
        (is_normalized && (!node.has_input(lstm::kNormWeights + gate) ||
                           Intermediate(node, gate) == nullptr))) {
      return false;
    }
  }
  const Operand& state = node.input(lstm::kOutputState);
  return node.input(0).type == ElementType::INT8 &&
         node.output().type == ElementType::INT8 &&
         state.type == ElementType::INT8 && IsActivation(state) &&
         absent_or(lstm::kCellState, ElementType::INT16) &&
         absent_or(lstm::kProjectionWeights, ElementType::INT8) &&
         absent_or(lstm::kProjectionBias, ElementType::INT32) &&
         (!node.has_input(lstm::kProjectionWeights) ||
          Intermediate(node, lstm::kHidden) != nullptr);
}

// A clipping option in codes; zero for none.
template <typename T>
int32_t Clip(float limit, const Operand& operand) {
  return limit > 0 ? Saturate<T>(ToInt(limit / Scale(operand))) : 0;
}

int32_t Clipped(int32_t code, int32_t limit) {
  return limit > 0 ? std::clamp(code, -limit, limit) : code;
}

// The rescaled product of one of the node's matrices and a vector.
struct Matrix {
  void Load(const Node& node, int weights_input, int bias_input) {
    weights = Codes<int16_t>(node.input(weights_input));
    bias = node.has_input(bias_input) ? node.input(bias_input).as<int32_t>()
                                      : nullptr;
  }

  int32_t RowTimes(size_t row, std::span<const int16_t> steps) const {
    const int64_t sum = Dot(steps.data(), weights.data() + row * steps.size(),
                            std::ssize(steps));
    return multiplier.Apply(
        static_cast<int32_t>(sum + (bias != nullptr ? bias[row] : 0)));
  }

  Multiplier multiplier;
  Shorts weights;
  const int32_t* bias = nullptr;
};

class Lstm {
 public:
  Lstm(const LstmSizes& sizes, int cell_power, Runtime runtime)
      : sizes_(sizes), cell_bits_(15 + cell_power), runtime_(runtime) {}

  absl::Status Prepare(const Node& node) {
    for (int gate = 0; gate < lstm::kGates; ++gate) {
      if (node.has_input(lstm::kInputWeights + gate)) {
        QCAST_RETURN_IF_ERROR(PrepareGate(node, gate));
      }
    }
    // Without a projection, the hidden values are the output.
    const Operand& state = node.input(lstm::kOutputState);
    const Operand* hidden = Intermediate(node, lstm::kHidden);
    if (hidden == nullptr || is_micro()) hidden = &state;
    hidden_zero_point_ = ZeroPoint(*hidden);
    const double to_hidden = 0x1p-30 / Scale(*hidden);
    QCAST_ASSIGN_OR_RETURN(
        to_hidden_,
        Multiplier::Of(is_micro() ? to_hidden : static_cast<float>(to_hidden)));
    if (node.has_input(lstm::kProjectionWeights)) {
      QCAST_ASSIGN_OR_RETURN(
          projection_.multiplier,
          Multiplier::Of(Scale(node.input(lstm::kProjectionWeights)) *
                         Scale(*hidden) / Scale(state)));
    }
    cell_clip_ = Clip<int16_t>(node.attributes().cell_clip,
                               node.input(lstm::kCellState));
    projection_clip_ = Clip<int8_t>(node.attributes().proj_clip, node.output());
    return absl::OkStatus();
  }

  absl::Status operator()(const Node& node) {
    LoadMatrices(node);
    const Shorts data = Steps<int16_t>(node.input(0));
    for (int64_t item = 0; item < sizes_.batch; ++item) {
      const std::span state(
          node.input(lstm::kOutputState).as<int8_t>() + item * sizes_.outputs,
          sizes_.outputs);
      const std::span cell(
          node.input(lstm::kCellState).as<int16_t>() + item * sizes_.cells,
          sizes_.cells);
      for (int64_t step = 0; step < sizes_.steps; ++step) {
        const int64_t row = sizes_.time_major ? step * sizes_.batch + item
                                              : item * sizes_.steps + step;
        Step(node, item,
             std::span(data).subspan(row * sizes_.inputs, sizes_.inputs), state,
             cell);
        std::ranges::copy(state,
                          node.output().as<int8_t>() + row * sizes_.outputs);
      }
    }
    return absl::OkStatus();
  }

 private:
  struct Gate {
    Matrix input;
    Matrix recurrent;
    Multiplier peephole;
    Multiplier norm;
  };

  bool is_micro() const { return runtime_ == Runtime::kMicro; }

  absl::Status PrepareGate(const Node& node, int index) {
    Gate& gate = gates_[index];
    const float scale =
        HasLayerNorm(node) ? Scale(*Intermediate(node, index)) : kGateScale;
    const auto multiplier = [&](int weights, int data) {
      return Multiplier::Of(Ratio(runtime_, Scale(node.input(weights)),
                                  Scale(node.input(data)), scale));
    };
    QCAST_ASSIGN_OR_RETURN(gate.input.multiplier,
                           multiplier(lstm::kInputWeights + index, 0));
    QCAST_ASSIGN_OR_RETURN(
        gate.recurrent.multiplier,
        multiplier(lstm::kRecurrentWeights + index, lstm::kOutputState));
    if (node.has_input(lstm::Peephole(index))) {
      QCAST_ASSIGN_OR_RETURN(
          gate.peephole,
          Multiplier::Of(std::ldexp(Scale(node.input(lstm::Peephole(index))),
                                    cell_bits_ - 15) /
                         scale));
    }
    if (HasLayerNorm(node)) {
      QCAST_ASSIGN_OR_RETURN(
          gate.norm,
          Multiplier::Of(Scale(node.input(lstm::kNormWeights + index)) /
                         kGateScale));
    }
    return absl::OkStatus();
  }

  // On every call, since the graph may compute them.
  void LoadMatrices(const Node& node) {
    for (int gate = 0; gate < lstm::kGates; ++gate) {
      if (!node.has_input(lstm::kInputWeights + gate)) continue;
      gates_[gate].input.Load(node, lstm::kInputWeights + gate,
                              HasLayerNorm(node) ? -1 : lstm::kBiases + gate);
      gates_[gate].recurrent.Load(node, lstm::kRecurrentWeights + gate, -1);
    }
    if (node.has_input(lstm::kProjectionWeights)) {
      projection_.Load(node, lstm::kProjectionWeights, lstm::kProjectionBias);
    }
  }

  void Step(const Node& node, int64_t item, std::span<const int16_t> input,
            std::span<int8_t> state, std::span<int16_t> cell) const {
    const int32_t state_zero_point = ZeroPoint(node.input(lstm::kOutputState));
    Shorts previous(state.begin(), state.end());
    for (int16_t& value : previous) value -= state_zero_point;
    const auto gate = [&](int index) {
      Shorts sums = GateSums(gates_[index], input, previous);
      if (node.has_input(lstm::Peephole(index))) {
        AddPeephole(node, index, item, cell, sums);
      }
      if (HasLayerNorm(node)) Normalize(node, index, sums);
      for (int16_t& sum : sums) {
        sum = index == lstm::kCellGate ? Tanh(sum, kGateBits) : Logistic(sum);
      }
      return sums;
    };

    const bool coupled = !node.has_input(lstm::kInputWeights);
    const Shorts forget = gate(lstm::kForgetGate);
    const Shorts update = gate(lstm::kCellGate);
    const Shorts admit = coupled ? Shorts() : gate(lstm::kInputGate);
    for (size_t i = 0; i < cell.size(); ++i) {
      const int32_t share = coupled ? INT16_MAX - forget[i] : admit[i];
      const int32_t sum = CellProduct(forget[i] * cell[i], 15) +
                          CellProduct(share * update[i], 15 + cell_bits_);
      cell[i] =
          static_cast<int16_t>(Clipped(Saturate<int16_t>(sum), cell_clip_));
    }

    Shorts hidden = gate(lstm::kOutputGate);
    for (size_t i = 0; i < cell.size(); ++i) {
      const int64_t steps =
          to_hidden_.Apply(hidden[i] * Tanh(cell[i], cell_bits_));
      hidden[i] = Saturate<int8_t>(steps + hidden_zero_point_);
    }
    if (!node.has_input(lstm::kProjectionWeights)) {
      std::ranges::copy(hidden, state.begin());
      return;
    }
    // LiteRT adds the zero point where it should subtract it.
    for (int16_t& value : hidden) value += hidden_zero_point_;
    for (size_t i = 0; i < state.size(); ++i) {
      const int64_t steps = projection_.RowTimes(i, hidden);
      state[i] = static_cast<int8_t>(Clipped(
          Saturate<int8_t>(steps + state_zero_point), projection_clip_));
    }
  }

  Shorts GateSums(const Gate& gate, std::span<const int16_t> input,
                  std::span<const int16_t> previous) const {
    Shorts sums(sizes_.cells);
    for (size_t i = 0; i < sums.size(); ++i) {
      const int64_t first = Saturate<int16_t>(gate.input.RowTimes(i, input));
      const int64_t second = gate.recurrent.RowTimes(i, previous);
      sums[i] = Saturate<int16_t>(
          first + (is_micro() ? Saturate<int16_t>(second) : second));
    }
    return sums;
  }

  // LiteRT takes the cells of a batch for rows as long as the output. Under a
  // projection, weights thus meet the wrong cells and the last cells meet none.
  void AddPeephole(const Node& node, int index, int64_t item,
                   std::span<const int16_t> cell, Shorts& sums) const {
    const auto* weights = node.input(lstm::Peephole(index)).as<int16_t>();
    const int64_t length = std::min(sizes_.outputs, sizes_.cells);
    const int64_t first = sizes_.time_major ? item * sizes_.cells : 0;
    const int64_t end = sizes_.time_major ? sizes_.batch * length : length;
    for (int64_t i = 0; i < sizes_.cells && first + i < end; ++i) {
      const int64_t term =
          gates_[index].peephole.Apply(weights[(first + i) % length] * cell[i]);
      sums[i] = Saturate<int16_t>(sums[i] + term);
    }
  }

  // The mean and the normalized values have ten bits after the point.
  void Normalize(const Node& node, int index, Shorts& values) const {
    constexpr int64_t kUnit = 1 << 10;
    if (values.empty()) return;
    const Operand& weights = node.input(lstm::kNormWeights + index);
    const auto* bias = node.input(lstm::kBiases + index).as<int32_t>();
    int64_t sum = 0;
    int64_t squares = 0;
    for (const int64_t value : values) {
      sum += value;
      squares += value * value;
    }
    const int64_t mean = sum * kUnit / std::ssize(values);
    const int64_t mean_square = squares * (kUnit * kUnit / std::ssize(values));
    const auto variance =
        static_cast<int32_t>((mean_square - mean * mean) / (kUnit * kUnit));
    const Multiplier inverse = fixed_point::ReciprocalRoot(
        variance >= 1 ? variance : ToInt(10000 * Scale(weights)));
    for (size_t i = 0; i < values.size(); ++i) {
      const int64_t normalized =
          inverse.Apply(static_cast<int32_t>(values[i] * kUnit - mean));
      const auto weighted =
          static_cast<int32_t>(normalized * weights.as<int16_t>()[i] + bias[i]);
      values[i] = Saturate<int16_t>(gates_[index].norm.Apply(
          static_cast<int32_t>(ShiftRight(weighted, 10))));
    }
  }

  // Micro rescales where LiteRT shifts, and so rounds twice.
  int16_t CellProduct(int32_t product, int bits) const {
    return Saturate<int16_t>(is_micro()
                                 ? Multiplier{1 << 30, 1 - bits}.Apply(product)
                                 : ShiftRight(product, bits));
  }

  int16_t Logistic(int16_t value) const {
    return is_micro() ? TableLogistic(int64_t{3} * value)
                      : fixed_point::Logistic(value);
  }

  int16_t Tanh(int16_t value, int integer_bits) const {
    if (!is_micro()) return fixed_point::Tanh(value, integer_bits);
    return TableTanh(((int64_t{3} * value << integer_bits) + 4) >> kGateBits);
  }

  LstmSizes sizes_;
  int cell_bits_;  // Before the point.
  Runtime runtime_;
  std::array<Gate, lstm::kGates> gates_;
  Matrix projection_;
  Multiplier to_hidden_;
  int32_t hidden_zero_point_ = 0;
  int32_t cell_clip_ = 0;
  int32_t projection_clip_ = 0;
};

}  // namespace

Prepared PrepareLstm(const Node& node, Runtime runtime) {
  if (!IsInteger(node)) return Kernel();
  QCAST_ASSIGN_OR_RETURN(const LstmSizes sizes, SizesOfLstm(node));
  const float cell_scale = Scale(node.input(lstm::kCellState));
  const std::optional<int> power = PowerOfTwo(cell_scale);
  QCAST_REQUIRE(power && *power >= -15 && *power <= -9, "its cell's scale ",
                cell_scale, " is no power of two from 2^-15 to 2^-9");
  Lstm lstm(sizes, *power, runtime);
  QCAST_RETURN_IF_ERROR(lstm.Prepare(node));
  return lstm;
}

}  // namespace qcast::integer
