// The operands of the LSTMs, the RNNs and SVDF.

#ifndef QCAST_IR_RECURRENT_H_
#define QCAST_IR_RECURRENT_H_

#include "ir/node.h"

namespace qcast {
namespace lstm {

// Add a gate to the first index of a group of operands.
enum Gate { kInputGate, kForgetGate, kCellGate, kOutputGate, kGates };

constexpr int kInputWeights = 1;
constexpr int kRecurrentWeights = 5;
constexpr int kBiases = 12;
constexpr int kProjectionWeights = 16;
constexpr int kProjectionBias = 17;
constexpr int kOutputState = 18;
constexpr int kCellState = 19;
constexpr int kNormWeights = 20;
constexpr int kInputs = 24;

// The cell gate has no peephole: -1.
constexpr int Peephole(int gate) {
  return gate == kCellGate ? -1 : gate == kOutputGate ? 11 : 9 + gate;
}

// The intermediates are each gate's sum before normalization, then this.
constexpr int kHidden = 4;
constexpr int kIntermediates = 5;

// Only a direction of a bidirectional LSTM has these.
constexpr int kAuxiliaryInput = 24;
constexpr int kAuxiliaryWeights = 25;

}  // namespace lstm

namespace rnn {

constexpr int kInputWeights = 1;
constexpr int kRecurrentWeights = 2;
constexpr int kBias = 3;
constexpr int kState = 4;
constexpr int kAuxiliaryInput = 5;
constexpr int kAuxiliaryWeights = 6;

}  // namespace rnn

namespace svdf {

constexpr int kFeatureWeights = 1;
constexpr int kTimeWeights = 2;
constexpr int kBias = 3;
constexpr int kState = 4;

}  // namespace svdf

struct LstmSizes {
  int steps = 1;
  int batch = 1;
  int inputs = 0;
  int cells = 0;
  int outputs = 0;
  bool time_major = true;
};

// Checks that all operands fit one another.
absl::StatusOr<LstmSizes> SizesOfLstm(const Node& node);
absl::StatusOr<LstmSizes> SizesOfRnn(const Node& node);

// An operator's directions, forward first, as nodes with the inputs of a plain
// LSTM or RNN. Most operators have one.
std::vector<Node> Directions(const Node& node);

}  // namespace qcast

#endif  // QCAST_IR_RECURRENT_H_
