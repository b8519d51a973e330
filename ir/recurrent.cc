#include "ir/recurrent.h"

namespace qcast {

absl::StatusOr<LstmSizes> SizesOfLstm(const Node& node) {
  if (node.attributes().kernel_type != 0 ||
      node.attributes().diagonal_recurrent_tensors) {
    return Unsupported("it is a basic or a diagonal LSTM");
  }
  const Shape& input = node.input(0).shape;
  const int recurrent = lstm::kRecurrentWeights + lstm::kOutputGate;
  const bool is_sequence = node.op->code != OpCode::LSTM;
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

  absl::Status status;
  const auto check = [&](int index, int64_t rows, int64_t columns,
                         bool needed) {
    if (node.has_input(index) ? node.input(index).size() != rows * columns
                              : needed) {
      status.Update(
          Invalid("input ", index, " needs ", rows * columns, " values"));
    }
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
