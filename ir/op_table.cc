// The description of every operator. To add an operator, add its row here, its
// kernel to kernels/reference, and its case to tests/litert/operator_cases.py.

#include <algorithm>
#include <utility>

#include "ir/op_description.h"
#include "ir/recurrent.h"

namespace qcast {
namespace {

using enum Role;
using enum ScaleRule;
using ShapeRule = shape_rules::Result (*)(const Node&);
namespace rules = shape_rules;

// A description under construction: each row below names its family, then what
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

Row Product(OpCode code, std::vector<Role> inputs, ShapeRule rule,
            Versions versions) {
  return Row(code, std::move(inputs), rule)
      .Free(versions, ScaleFloor::kProduct);
}

Row Layer(OpCode code, ShapeRule rule, Versions versions) {
  return Product(code, {kData, kWeights, kBias}, rule, versions)
      .Optional(1)
      .Fuses();
}

Row Unary(OpCode code, DataTypes types = DataTypes::kFloat) {
  return {code, {kData}, rules::SameAsInput, types};
}

Row Clamp(OpCode code, Versions versions, Range range) {
  return Unary(code).Linear(versions).Responsive(range).Set(
      &OpDescription::only_clamps);
}

Row Binary(OpCode code) {
  return {code, {kData, kData}, rules::BroadcastInputs, DataTypes::kAny};
}

Row Comparison(OpCode code, Versions versions) {
  return Row(code, {kData, kData}, rules::BroadcastInputs,
             DataTypes::kOwnOutput)
      .Integer(kNoOutput, versions)
      .Set(&OpDescription::needs_fine_input)
      .Fragile();
}

Row Reduction(OpCode code) {
  return {code, {kData, kParameter}, rules::Reduce, DataTypes::kAny};
}

Row ArgReduction(OpCode code) {
  return Row(code, {kData, kParameter}, rules::ArgReduce, DataTypes::kOwnOutput)
      .Integer(kNoOutput, {2})
      .Ranks();
}

Row Movement(OpCode code, std::vector<Role> inputs, ShapeRule rule,
             Versions versions) {
  return Row(code, std::move(inputs), rule, DataTypes::kAny)
      .Integer(kSelects, versions);
}

Row Lstm(OpCode code, Versions versions) {
  std::vector<Role> inputs(lstm::kInputs, kBias);
  inputs[0] = kData;
  std::fill_n(inputs.begin() + lstm::kInputWeights, lstm::kBiases - 1,
              kWeights);
  inputs[lstm::kProjectionWeights] = kWeights;
  inputs[lstm::kOutputState] = inputs[lstm::kCellState] = kState;
  return Row(code, inputs, rules::Lstm)
      .Optional(lstm::kInputs - 1)
      .Integer(kLstm, versions)
      .Hybrid(HybridForm::kPerRow);
}

std::vector<OpDescription> MakeDescriptions() {
  using enum OpCode;
  constexpr DataTypes kAny = DataTypes::kAny;
  constexpr DataTypes kOwnOutput = DataTypes::kOwnOutput;
  constexpr float kInfinity = Range::kInfinity;
  constexpr FixedOutput kUnit = {1.0 / 256, -128};
  constexpr FixedOutput kSignedUnit = {1.0 / 128, 0};
  const std::vector<Role> with_parameter = {kData, kParameter};
  const std::vector<Role> with_two = {kData, kParameter, kParameter};

  const Row rows[] = {
      // With weights. A hybrid DEPTHWISE_CONV_2D exists, but XNNPACK declines
      // it, so qcast reads it and never writes it.
      Layer(CONV_2D, rules::Convolution, {3, 8, 2, 5, 7})
          .Hybrid(HybridForm::kPerSample)
          .NeedsBias(),
      Layer(DEPTHWISE_CONV_2D, rules::DepthwiseConvolution, {3, 5, 0, 0, 7})
          .Set(&OpDescription::int16_needs_wide_weights)
          .Set(&OpDescription::int16_needs_wide_bias)
          .Hybrid(HybridForm::kPerSample)
          .Set(&OpDescription::weight_axis, 3)
          .NeedsBias(),
      Layer(FULLY_CONNECTED, rules::FullyConnected, {4, 11, 9, 12, 10, 14, 13})
          .Set(&OpDescription::least_block_bits, 4)
          .Hybrid(HybridForm::kPerRow),
      Product(TRANSPOSE_CONV, {kParameter, kWeights, kData, kBias},
              rules::TransposedConvolution, {2, 5, 2, 2})
          .Hybrid(HybridForm::kPerSample)
          .Optional(1)
          .Fuses(),
      Product(BATCH_MATMUL, {kData, kWeights}, rules::BatchMatmul, {2, 3, 4, 4})
          .Hybrid(HybridForm::kPerRow)
          .Set(&OpDescription::per_axis_when_integer, false),
      Movement(EMBEDDING_LOOKUP, {kIndices, kWeights}, rules::Lookup,
               {1, 0, 1, 4, 4, 5})
          .Set(&OpDescription::least_block_bits, 2)
          .Hybrid(HybridForm::kLookup)
          .Set(&OpDescription::per_axis_when_integer, false),
      Lstm(LSTM, {1, 0, 4}),
      Lstm(UNIDIRECTIONAL_SEQUENCE_LSTM, {1, 0, 3}),
      Row(SVDF, {kData, kWeights, kWeights, kBias, kState}, rules::Svdf)
          .Optional(2)
          .Integer(kSvdf, {3, 0, 4})
          .Hybrid(HybridForm::kPerRow),

      // Element by element.
      Binary(ADD).Linear({2, 3}).Fuses().Homogeneous(),
      Binary(SUB).Linear({2, 5}).Fuses().Homogeneous(),
      Binary(MUL).Free({2, 4}, ScaleFloor::kProduct).Fuses(),
      Binary(DIV)
          .Free({1, 1})
          .Set(&OpDescription::needs_nonzero_divisor)
          .Fragile(),
      Binary(SQUARED_DIFFERENCE).Free({2}, ScaleFloor::kSquare).Fragile(),
      Binary(MAXIMUM).Integer(kSelects, {2, 4}).Homogeneous(),
      Binary(MINIMUM).Integer(kSelects, {2, 4}).Homogeneous(),
      Binary(POW),
      Binary(FLOOR_DIV).Fragile(),
      Binary(FLOOR_MOD).Fragile(),
      Binary(LOGICAL_AND),
      Binary(LOGICAL_OR),
      Row(ADD_N, {kData}, rules::BroadcastInputs, kAny).Variadic(),
      Row(PRELU, {kData, kData}, rules::BroadcastInputs)
          .Linear({1})
          .Homogeneous(),
      Comparison(EQUAL, {2, 5}),
      Comparison(NOT_EQUAL, {2, 4}),
      Comparison(LESS, {2}),
      Comparison(LESS_EQUAL, {2}),
      Comparison(GREATER, {2}),
      Comparison(GREATER_EQUAL, {2}),
      Movement(SELECT, {kIndices, kData, kData}, rules::Select, {1, 1}),
      Movement(SELECT_V2, {kIndices, kData, kData}, rules::BroadcastInputs,
               {1, 1}),
      Clamp(RELU, {2, 3}, {0, kInfinity}).Homogeneous(),
      Clamp(RELU6, {2, 3}, {0, 6}),
      Clamp(RELU_N1_TO_1, {1}, {-1, 1}),
      Clamp(RELU_0_TO_1, {1}, {0, 1}),
      Unary(LEAKY_RELU).Linear({1, 2}).Homogeneous(),
      Unary(HARD_SWISH).Linear({1}).Responsive({-3.1F, kInfinity}),
      Unary(GELU).Free({2, 1}).Responsive({-5, kInfinity}),
      Unary(ELU).Free({1}).Responsive({-8, kInfinity}),
      Unary(LOGISTIC).Fixed({2, 3}, kUnit).Responsive({-10, 10}),
      Unary(TANH).Fixed({2, 3}, kSignedUnit).Responsive({-5, 5}),
      Unary(ABS, kAny).Linear({2, 3}).Homogeneous(),
      Unary(EXP).Free({2, 2}).Fragile(),
      Unary(LOG).Free({2, 2}).Nonnegative().Fragile(),
      Unary(SQRT).Free({2, 2}).Nonnegative().Fragile(),
      Unary(RSQRT).Free({2, 3}).Nonnegative().Fragile(),
      Unary(NEG, kAny).Homogeneous(),
      Unary(SQUARE, kAny),
      Unary(SIGN, kAny).Fragile(),
      Unary(ZEROS_LIKE, kAny),
      Unary(LOGICAL_NOT, kAny),
      Unary(SIN),
      Unary(COS),
      Unary(FLOOR).Fragile(),
      Unary(CEIL).Fragile(),
      Unary(ROUND).Fragile(),
      Unary(CAST, kOwnOutput).Fragile(),
      Unary(QUANTIZE),
      Unary(DEQUANTIZE),
      Unary(FAKE_QUANT),

      // Over axes and windows.
      Row(SOFTMAX, {kData}, rules::AlongLastAxis).Fixed({2, 3}, kUnit).Ranks(),
      Row(LOG_SOFTMAX, {kData}, rules::AlongLastAxis)
          .Fixed({2}, {16.0 / 256, 127})
          .Ranks(),
      Row(L2_NORMALIZATION, {kData}, rules::AlongLastAxis)
          .Fixed({2}, kSignedUnit),
      Reduction(MEAN).Linear({2, 3}).Homogeneous(),
      Reduction(SUM).Linear({2, 1}).Homogeneous(),
      Reduction(REDUCE_MAX).Integer(kSelects, {2, 3}).Homogeneous(),
      Reduction(REDUCE_MIN).Integer(kSelects, {2, 3}).Homogeneous(),
      Reduction(REDUCE_PROD).Free({2}).Fragile(),
      Reduction(REDUCE_ANY),
      Reduction(REDUCE_ALL),
      ArgReduction(ARG_MAX),
      ArgReduction(ARG_MIN),
      Row(CUMSUM, with_parameter, rules::Cumulate, kAny),
      Movement(TOPK_V2, with_parameter, rules::TopK, {2, 3}).Ranks(),
      Row(MAX_POOL_2D, {kData}, rules::Pool)
          .Integer(kSelects, {2, 3})
          .Homogeneous(),
      Row(AVERAGE_POOL_2D, {kData}, rules::Pool)
          .Integer(kAverages, {2, 3})
          .Homogeneous(),
      Row(RESIZE_BILINEAR, with_parameter, rules::Resize)
          .Integer(kAverages, {2, 4})
          .Homogeneous(),

      // Moving data.
      Movement(RESIZE_NEAREST_NEIGHBOR, with_parameter, rules::Resize, {2, 4})
          .Homogeneous(),
      Movement(RESHAPE, with_parameter, rules::Reshape, {1, 1})
          .Optional(1)
          .KeepsOrder()
          .Homogeneous(),
      Movement(SQUEEZE, {kData}, rules::Squeeze, {1, 1})
          .KeepsOrder()
          .Homogeneous(),
      Movement(EXPAND_DIMS, with_parameter, rules::ExpandDims, {1, 1})
          .KeepsOrder()
          .Homogeneous(),
      Movement(TRANSPOSE, with_parameter, rules::Transpose, {2, 5})
          .Homogeneous(),
      Movement(SLICE, with_two, rules::SliceOf, {2, 4}),
      Movement(STRIDED_SLICE, {kData, kParameter, kParameter, kParameter},
               rules::StridedSliceOf, {2, 1}),
      Movement(DYNAMIC_UPDATE_SLICE, {kData, kData, kIndices},
               rules::UpdateSlice, {1, 4}),
      Movement(CONCATENATION, {kData}, rules::Concatenate, {2, 3})
          .Variadic()
          .Homogeneous(),
      Movement(PACK, {kData}, rules::Pack, {2, 3}).Variadic(),
      Movement(UNPACK, {kData}, rules::Unpack, {2, 4}),
      Movement(SPLIT, {kParameter, kData}, rules::Split, {2, 4}),
      Movement(SPLIT_V, with_two, rules::SplitSizes, {2, 1}),
      Movement(PAD, with_parameter, rules::Pad, {2, 3}).Homogeneous(),
      Movement(PADV2, {kData, kParameter, kData}, rules::Pad, {2, 3})
          .Optional(1),
      Movement(MIRROR_PAD, with_parameter, rules::MirrorPad, {2, 3})
          .Homogeneous(),
      Movement(GATHER, {kData, kIndices}, rules::Gather, {2, 4}),
      Movement(GATHER_ND, {kData, kIndices}, rules::GatherNd, {1, 3}),
      Movement(TILE, with_parameter, rules::Tile, {3, 1}),
      Movement(BROADCAST_TO, with_parameter, rules::BroadcastTo, {3, 3}),
      Movement(REVERSE_V2, with_parameter, rules::Reverse, {3, 1}),
      Movement(FILL, {kParameter, kData}, rules::Fill, {3, 3}),
      Movement(SPACE_TO_DEPTH, {kData}, rules::SpaceToDepth, {2}),
      Movement(DEPTH_TO_SPACE, {kData}, rules::DepthToSpace, {2}),
      Movement(SPACE_TO_BATCH_ND, with_two, rules::SpaceToBatch, {2, 4})
          .Homogeneous(),
      Movement(BATCH_TO_SPACE_ND, with_two, rules::BatchToSpace, {2, 4})
          .Homogeneous(),

      // Shapes and indices.
      Row(SHAPE, {kData}, rules::ShapeOf, kOwnOutput)
          .Integer(kNoOutput, {1, 1}),
      Row(WHERE, {kParameter}, rules::Positions, kOwnOutput),
      Row(BROADCAST_ARGS, {kParameter, kParameter}, rules::BroadcastRank,
          kOwnOutput),
      Row(ONE_HOT, {kIndices, kParameter, kData, kData}, rules::OneHot, kAny),
      Row(RANGE, {kParameter, kParameter, kParameter}, rules::Sequence,
          kOwnOutput),
  };

  std::vector<OpDescription> descriptions;
  for (const Row& row : rows) descriptions.push_back(row.description());
  std::ranges::sort(descriptions, {}, &OpDescription::code);
  return descriptions;
}

}  // namespace

std::span<const OpDescription> AllDescriptions() {
  static const auto* const descriptions = new std::vector(MakeDescriptions());
  return *descriptions;
}

}  // namespace qcast
