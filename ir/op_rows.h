// What the rows of op_table.cc are written with: a builder, and the families of
// operators. Only that file includes this one.

#ifndef QCAST_IR_OP_ROWS_H_
#define QCAST_IR_OP_ROWS_H_

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/op_description.h"
#include "ir/recurrent.h"

namespace qcast::op_rows {

using enum Role;
using enum ScaleRule;
using ShapeRule = shape_rules::Result (*)(const Node&);
namespace rules = shape_rules;
constexpr DataTypes kAny = DataTypes::kAny;
constexpr DataTypes kOwnOutput = DataTypes::kOwnOutput;

// A description under construction: each row names its family, then what
// is special about it.
class Row {
 public:
  Row(OpCode code, std::vector<Role> inputs, ShapeRule shape_rule,
      DataTypes data_types = DataTypes::kFloat)
      : row_{.code = code,
             .inputs = std::move(inputs),
             .data_types = data_types,
             .shape_rule = shape_rule} {}

  Row& Integer(ScaleRule rule, Versions versions) {
    row_.scale_rule = rule;
    row_.versions = versions;
    return *this;
  }
  Row& Free(Versions versions, ScaleFloor floor = ScaleFloor::kNone) {
    return Integer(kFree, versions).Set(&OpDescription::scale_floor, floor);
  }
  Row& Linear(Versions versions) {
    return Free(versions, ScaleFloor::kLargestInput);
  }
  Row& Fixed(Versions versions, FixedOutput output) {
    return Integer(kFixed, versions).Set(&OpDescription::fixed_output, output);
  }
  Row& Hybrid(HybridForm form) { return Set(&OpDescription::hybrid, form); }
  Row& Optional(int count) {
    return Set(&OpDescription::optional_inputs, count);
  }
  Row& Responsive(Range range) {
    return Set(&OpDescription::responsive_range, range);
  }
  Row& Variadic() { return Set(&OpDescription::variadic); }
  Row& Fuses() { return Set(&OpDescription::fuses_activation); }
  Row& NeedsBias() { return Set(&OpDescription::needs_bias); }
  Row& KeepsOrder() { return Set(&OpDescription::keeps_order); }
  Row& Homogeneous() { return Set(&OpDescription::is_homogeneous); }
  Row& Fragile() { return Set(&OpDescription::is_fragile); }
  Row& Ranks() { return Set(&OpDescription::ranks_input); }
  Row& Complex() { return Set(&OpDescription::takes_complex); }
  Row& Symmetric() { return Set(&OpDescription::needs_symmetric_data); }
  Row& Nonnegative() { return Set(&OpDescription::needs_nonnegative_input); }

  template <typename T = bool>
  Row& Set(T OpDescription::* field, T value = true) {
    row_.*field = value;
    return *this;
  }

  const OpDescription& description() const { return row_; }

 private:
  OpDescription row_;
};

inline Row Product(OpCode code, std::vector<Role> inputs, ShapeRule rule,
                   Versions versions) {
  return Row(code, std::move(inputs), rule)
      .Free(versions, ScaleFloor::kProduct);
}

inline Row Layer(OpCode code, ShapeRule rule, Versions versions) {
  return Product(code, {kData, kWeights, kBias}, rule, versions)
      .Optional(1)
      .Fuses();
}

inline Row Unary(OpCode code, DataTypes types = DataTypes::kFloat) {
  return {code, {kData}, rules::SameAsInput, types};
}

inline Row Clamp(OpCode code, Versions versions, Range range) {
  return Unary(code).Linear(versions).Responsive(range).Set(
      &OpDescription::only_clamps);
}

inline Row Binary(OpCode code) {
  return {code, {kData, kData}, rules::BroadcastInputs, DataTypes::kAny};
}

inline Row Comparison(OpCode code, Versions versions) {
  return Row(code, {kData, kData}, rules::BroadcastInputs,
             DataTypes::kOwnOutput)
      .Integer(kNoOutput, versions)
      .Set(&OpDescription::needs_fine_input)
      .Fragile();
}

inline Row Ordering(OpCode code, Versions versions) {
  return Comparison(code, versions).Set(&OpDescription::int16_compares_codes);
}

inline Row Reduction(OpCode code) {
  return {code, {kData, kParameter}, rules::Reduce, DataTypes::kAny};
}

inline Row ArgReduction(OpCode code) {
  return Row(code, {kData, kParameter}, rules::ArgReduce, DataTypes::kOwnOutput)
      .Integer(kNoOutput, {2})
      .Ranks();
}

inline Row Movement(OpCode code, std::vector<Role> inputs, ShapeRule rule,
                    Versions versions) {
  return Row(code, std::move(inputs), rule, DataTypes::kAny)
      .Integer(kSelects, versions)
      .Complex();
}

inline std::vector<Role> LstmRoles() {
  std::vector<Role> inputs(lstm::kInputs, kBias);
  inputs[0] = kData;
  std::fill_n(inputs.begin() + lstm::kInputWeights, lstm::kBiases - 1,
              kWeights);
  inputs[lstm::kProjectionWeights] = kWeights;
  inputs[lstm::kOutputState] = inputs[lstm::kCellState] = kState;
  return inputs;
}

inline Row Lstm(OpCode code, Versions versions) {
  return Row(code, LstmRoles(), rules::Lstm)
      .Optional(lstm::kInputs - 1)
      .Integer(kLstm, versions)
      .Hybrid(HybridForm::kPerRow);
}

// Each direction's weights and biases, their states, and an auxiliary input
// with each direction's weights for it.
inline Row BidirectionalLstm() {
  std::vector<Role> inputs = {kData};
  const std::vector<Role> plain = LstmRoles();
  for (int direction = 0; direction < 2; ++direction) {
    inputs.insert(inputs.end(), &plain[1], &plain[lstm::kOutputState]);
  }
  inputs.insert(inputs.end(), {kState, kState, kState, kState, kData});
  inputs.insert(inputs.end(), size_t{2} * lstm::kGates, kWeights);
  return Row(OpCode::BIDIRECTIONAL_SEQUENCE_LSTM, inputs, rules::Lstm)
      .Optional(static_cast<int>(inputs.size()) - 1)
      .Integer(kNoIntegerForm, {.hybrid = 3})
      .Hybrid(HybridForm::kPerRow);
}

inline Row Rnn(OpCode code, std::vector<Role> inputs) {
  return Row(code, std::move(inputs), rules::Rnn)
      .Integer(kNoIntegerForm, {.hybrid = 3})
      .Hybrid(HybridForm::kPerRow);
}

inline Row Segments(OpCode code) {
  return {code, {kData, kIndices, kParameter}, rules::Segments, kAny};
}

inline Row Random(OpCode code, std::vector<Role> inputs, ShapeRule rule) {
  return Row(code, std::move(inputs), rule, kOwnOutput)
      .Set(&OpDescription::is_random);
}

}  // namespace qcast::op_rows

#endif  // QCAST_IR_OP_ROWS_H_
