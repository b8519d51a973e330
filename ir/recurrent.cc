#include "ir/recurrent.h"

namespace qcast {
namespace {

// The sizes that follow from the input and from the recurrent weights.
absl::StatusOr<LstmSizes> SizesFrom(const Node& node, int recurrent) {
  const Shape& input = node.input(0).shape;
  const bool is_sequence =
      node.op->code != OpCode::LSTM && node.op->code != OpCode::RNN;
  QCAST_REQUIRE(input.size() == (is_sequence ? 3U : 2U) &&
                    node.has_input(recurrent) &&
                    node.input(recurrent).rank() == 2,
                "its input or its weights have the wrong rank");
  LstmSizes sizes = {.batch = input[0],
                     .inputs = input.back(),
                     .cells = node.input(recurrent).shape[0],
                     .outputs = node.input(recurrent).shape[1]};
  if (is_sequence) {
    sizes.time_major = node.attributes().time_major;
    sizes.steps = input[sizes.time_major ? 0 : 1];
    sizes.batch = input[sizes.time_major ? 1 : 0];
  }
  return sizes;
}

absl::Status CheckMatrix(const Node& node, int index, int64_t rows,
                         int64_t columns, bool needed = true) {
  QCAST_REQUIRE(node.has_input(index)
                    ? node.input(index).size() == rows * columns
                    : !needed,
                "input ", index, " needs ", rows * columns, " values");
  return absl::OkStatus();
}

// Weights for an auxiliary input need one, with a row for each of the input's.
absl::Status CheckAuxiliary(const Node& node, int input, int weights,
                            int cells) {
  if (!node.has_input(weights)) return absl::OkStatus();
  const Shape& main = node.input(0).shape;
  QCAST_REQUIRE(node.has_input(input) && node.input(input).rank() == 3 &&
                    node.input(input).shape[0] == main[0] &&
                    node.input(input).shape[1] == main[1],
                "its auxiliary input does not fit its input");
  return CheckMatrix(node, weights, cells, node.input(input).shape[2]);
}

// The inputs of a bidirectional operator that one direction takes; -1 for none.
std::vector<int> PlacesOf(OpCode code, int backward) {
  if (code == OpCode::BIDIRECTIONAL_SEQUENCE_RNN) {
    const int first = 1 + 4 * backward;
    return {0, first, first + 1, first + 2, first + 3, 9, 10 + backward};
  }
  constexpr int kOwn = lstm::kOutputState - 1;
  constexpr int kStates = 1 + 2 * kOwn;
  constexpr int kAuxiliary = kStates + 4;
  std::vector<int> places = {0};
  for (int i = 1; i <= kOwn; ++i) places.push_back(i + kOwn * backward);
  for (const int i : {0, 1}) places.push_back(kStates + 2 * backward + i);
  places.resize(lstm::kAuxiliaryInput, -1);
  places.push_back(kAuxiliary);
  for (int gate = 0; gate < lstm::kGates; ++gate) {
    places.push_back(kAuxiliary + 1 + lstm::kGates * backward + gate);
  }
  return places;
}

}  // namespace

std::vector<Node> Directions(const Node& node) {
  const OpCode code = node.op->code;
  const bool is_lstm = code == OpCode::BIDIRECTIONAL_SEQUENCE_LSTM;
  if (!is_lstm && code != OpCode::BIDIRECTIONAL_SEQUENCE_RNN) return {node};
  std::vector<Node> directions(2, {.op = node.op});
  for (const int backward : {0, 1}) {
    for (const int place : PlacesOf(code, backward)) {
      directions[backward].inputs.push_back(
          node.has_input(place) ? node.inputs[place] : nullptr);
    }
  }
  // Without weights of its own, an auxiliary input is the backward one's input,
  // except in LiteRT's batch-major RNN.
  const int auxiliary = is_lstm ? lstm::kAuxiliaryInput : rnn::kAuxiliaryInput;
  if ((is_lstm || node.attributes().time_major) &&
      directions[0].has_input(auxiliary) &&
      directions[0].inputs.back() == nullptr) {
    directions[1].inputs[0] = directions[1].inputs[auxiliary];
  }
  return directions;
}

absl::StatusOr<LstmSizes> SizesOfRnn(const Node& node) {
  QCAST_ASSIGN_OR_RETURN(const LstmSizes sizes,
                         SizesFrom(node, rnn::kRecurrentWeights));
  const int cells = sizes.cells;
  QCAST_REQUIRE(cells == sizes.outputs, "its recurrent weights are not square");
  absl::Status status =
      CheckMatrix(node, rnn::kInputWeights, cells, sizes.inputs);
  status.Update(CheckMatrix(node, rnn::kBias, cells, 1));
  status.Update(CheckMatrix(node, rnn::kState, sizes.batch, cells));
  status.Update(CheckAuxiliary(node, rnn::kAuxiliaryInput,
                               rnn::kAuxiliaryWeights, cells));
  QCAST_RETURN_IF_ERROR(status);
  return sizes;
}

absl::StatusOr<LstmSizes> SizesOfLstm(const Node& node) {
  if (node.attributes().kernel_type != 0 ||
      node.attributes().diagonal_recurrent_tensors) {
    return Unsupported("it is a basic or a diagonal LSTM");
  }
  QCAST_ASSIGN_OR_RETURN(
      const LstmSizes sizes,
      SizesFrom(node, lstm::kRecurrentWeights + lstm::kOutputGate));
  absl::Status status;
  const auto check = [&](int index, int64_t rows, int64_t columns,
                         bool needed) {
    status.Update(CheckMatrix(node, index, rows, columns, needed));
  };
  for (int gate = 0; gate < lstm::kGates; ++gate) {
    // Without weights, the input gate is the opposite of the forget gate.
    const bool needed =
        gate != lstm::kInputGate || node.has_input(lstm::kInputWeights);
    check(lstm::kInputWeights + gate, sizes.cells, sizes.inputs, needed);
    check(lstm::kRecurrentWeights + gate, sizes.cells, sizes.outputs, needed);
    check(lstm::kBiases + gate, sizes.cells, 1, needed);
    check(lstm::Peephole(gate), sizes.cells, 1, false);
    check(lstm::kNormWeights + gate, sizes.cells, 1, false);
    if (node.op->code == OpCode::BIDIRECTIONAL_SEQUENCE_LSTM) {
      status.Update(CheckAuxiliary(node, lstm::kAuxiliaryInput,
                                   lstm::kAuxiliaryWeights + gate,
                                   sizes.cells));
    }
  }
  check(lstm::kProjectionWeights, sizes.outputs, sizes.cells,
        sizes.outputs != sizes.cells);
  check(lstm::kProjectionBias, sizes.outputs, 1, false);
  check(lstm::kOutputState, sizes.batch, sizes.outputs, true);
  check(lstm::kCellState, sizes.batch, sizes.cells, true);
  QCAST_RETURN_IF_ERROR(status);
  return sizes;
}

}  // namespace qcast
