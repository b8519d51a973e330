// The description of every operator. To add an operator, add its row here, its
// kernel to kernels/reference, and its case to tests/litert/operator_cases.py.

#include <algorithm>

#include "ir/detection.h"
#include "ir/mediapipe.h"
#include "ir/op_description.h"
#include "ir/op_rows.h"
#include "ir/sound.h"
#include "ir/stablehlo.h"

namespace qcast {
namespace op_rows {
namespace {

std::vector<OpDescription> MakeDescriptions() {
  using enum OpCode;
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
      BidirectionalLstm(),
      Rnn(RNN, {kData, kWeights, kWeights, kBias, kState}),
      Rnn(UNIDIRECTIONAL_SEQUENCE_RNN,
          {kData, kWeights, kWeights, kBias, kState}),
      // Its hybrid kernel runs a time-major sequence once for each step, so
      // qcast
      // reads that form and never writes it.
      Rnn(BIDIRECTIONAL_SEQUENCE_RNN,
          {kData, kWeights, kWeights, kBias, kState, kWeights, kWeights, kBias,
           kState, kData, kWeights, kWeights})
          .Optional(3)
          .Integer(kNoIntegerForm, {}),
      // Their filters are [D, H, W, I, O] and [D, H, W, O, I].
      Row(CONV_3D, {kData, kWeights, kBias}, rules::VolumeConvolution)
          .Optional(1)
          .Set(&OpDescription::weight_axis, 4),
      Row(CONV_3D_TRANSPOSE, {kParameter, kWeights, kData, kBias},
          rules::TransposedVolumeConvolution)
          .Optional(1)
          .Set(&OpDescription::weight_axis, 3),
      Row(EMBEDDING_LOOKUP_SPARSE,
          {kIndices, kIndices, kParameter, kData, kWeights},
          rules::SparseLookup),

      // Element by element.
      Binary(ADD).Linear({2, 3}).Fuses().Homogeneous(),
      Binary(SUB).Linear({2, 5}).Fuses().Homogeneous(),
      Binary(MUL).Free({2, 4}, ScaleFloor::kProduct).Fuses().Complex(),
      Binary(DIV)
          .Free({1, 1})
          .Set(&OpDescription::needs_nonzero_divisor)
          .Fragile(),
      Binary(SQUARED_DIFFERENCE).Free({2}, ScaleFloor::kSquare).Fragile(),
      Binary(MAXIMUM).Integer(kSelects, {2, 4}).Homogeneous(),
      Binary(MINIMUM).Integer(kSelects, {2, 4}).Homogeneous(),
      Binary(POW),
      Row(ATAN2, {kData, kData}, rules::BroadcastInputs),
      Binary(FLOOR_DIV).Fragile(),
      Binary(FLOOR_MOD).Fragile(),
      Binary(LOGICAL_AND),
      Binary(LOGICAL_OR),
      Row(ADD_N, {kData}, rules::BroadcastInputs, kAny).Variadic(),
      Row(PRELU, {kData, kData}, rules::BroadcastInputs)
          .Linear({1, 1})
          .Set(&OpDescription::int16_needs_int8_slopes)
          .Homogeneous(),
      Comparison(EQUAL, {2, 5}),
      Comparison(NOT_EQUAL, {2, 4}),
      Ordering(LESS, {2, 3}),
      Ordering(LESS_EQUAL, {2, 1}),
      Ordering(GREATER, {2, 1}),
      Ordering(GREATER_EQUAL, {2, 3}),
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
      Unary(CAST, kOwnOutput).Fragile().Complex(),
      Row(BUCKETIZE, {kData}, rules::Buckets, kOwnOutput).Fragile(),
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
      Reduction(REDUCE_PROD).Free({2, 2}).Fragile(),
      Reduction(REDUCE_ANY),
      Reduction(REDUCE_ALL),
      ArgReduction(ARG_MAX),
      ArgReduction(ARG_MIN),
      Row(CUMSUM, with_parameter, rules::Cumulate, kAny),
      Row(TOPK_V2, with_parameter, rules::TopK, kAny)
          .Integer(kSelects, {2, 3})
          .Ranks(),
      Row(MAX_POOL_2D, {kData}, rules::Pool)
          .Integer(kSelects, {2, 3})
          .Homogeneous(),
      Row(AVERAGE_POOL_2D, {kData}, rules::Pool)
          .Integer(kAverages, {2, 3})
          .Homogeneous(),
      Row(L2_POOL_2D, {kData}, rules::Pool),
      Row(LOCAL_RESPONSE_NORMALIZATION, {kData}, rules::AlongLastAxis),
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

      // Scattering and segments.
      Row(SCATTER_ND, {kIndices, kData, kParameter}, rules::ScatterNd, kAny)
          .Integer(kAverages, {1})
          .Symmetric(),
      Row(SPARSE_TO_DENSE, {kIndices, kParameter, kData, kData},
          rules::SparseToDense, kAny)
          .Integer(kSelects, {3}),
      Row(MATRIX_DIAG, {kData}, rules::Diagonal, kAny)
          .Integer(kSelects, {1, 1})
          .Symmetric(),
      Row(MATRIX_SET_DIAG, {kData, kData}, rules::SetDiagonal, kAny)
          .Integer(kSelects, {1, 1}),
      Row(REVERSE_SEQUENCE, {kData, kIndices}, rules::ReverseSequence, kAny)
          .Integer(kSelects, {.int16 = 1}),
      Row(SEGMENT_SUM, with_parameter, rules::SortedSegments, kAny),
      Segments(UNSORTED_SEGMENT_SUM),
      Segments(UNSORTED_SEGMENT_PROD),
      Segments(UNSORTED_SEGMENT_MAX),
      Segments(UNSORTED_SEGMENT_MIN),
      Row(HASHTABLE_LOOKUP, {kIndices, kIndices, kData}, rules::KeyedLookup,
          kOwnOutput),

      // StableHLO. The first four are lowered to builtins unless they compute
      // in integers.
      Binary(STABLEHLO_ADD),
      Binary(STABLEHLO_MULTIPLY),
      Binary(STABLEHLO_MAXIMUM),
      Binary(STABLEHLO_MINIMUM),
      Row(STABLEHLO_GATHER, {kData, kIndices}, rules::GatherWindows, kAny)
          .Integer(kSelects, {1, 1}),
      Row(STABLEHLO_SCATTER, {kData, kIndices, kData}, rules::ScatterWindows,
          kAny),
      Row(STABLEHLO_PAD, {kData, kData}, rules::SpreadOut, kAny)
          .Integer(kSelects, {1, 1}),
      Row(DILATE, {kData, kParameter, kData}, rules::SpreadOut, kAny)
          .Integer(kSelects, {1, 1}),
      Row(STABLEHLO_REDUCE_WINDOW, {kData, kData}, rules::ReduceWindows, kAny),
      Row(REDUCE_WINDOW, {kData, kData, kParameter, kParameter, kParameter},
          rules::ReduceWindows, kAny),

      // Bits, hashes and random numbers.
      Binary(BITWISE_XOR),
      Binary(RIGHT_SHIFT),
      Binary(STABLEHLO_AND),
      Binary(STABLEHLO_SHIFT_LEFT),
      Row(BITCAST, {kIndices}, rules::Bitcast, kOwnOutput),
      Row(LSH_PROJECTION, {kIndices, kIndices, kData}, rules::HashProjection,
          kOwnOutput)
          .Optional(1),
      Random(RANDOM_UNIFORM, {kParameter}, rules::RandomValues),
      Random(RANDOM_STANDARD_NORMAL, {kParameter}, rules::RandomValues),
      Random(MULTINOMIAL, with_parameter, rules::RandomClasses),
      Row(STABLEHLO_RNG_BIT_GENERATOR, {kIndices}, rules::RandomBits,
          kOwnOutput),

      // Sound.
      Row(RFFT2D, with_parameter, rules::Fourier, kOwnOutput).Complex(),
      Row(COMPLEX_ABS, {kData}, rules::ComplexPart, kOwnOutput).Complex(),
      Row(REAL, {kData}, rules::ComplexPart, kOwnOutput).Complex(),
      Row(IMAG, {kData}, rules::ComplexPart, kOwnOutput).Complex(),
      Row(AUDIO_SPECTROGRAM, {kData}, rules::Spectrogram),
      Row(MFCC, with_parameter, rules::Cepstrum),

      // Boxes, and MediaPipe's own.
      Row(NON_MAX_SUPPRESSION_V4, {kData, kData, kParameter, kData, kData},
          rules::Suppress, kOwnOutput)
          .Ranks(),
      Row(NON_MAX_SUPPRESSION_V5,
          {kData, kData, kParameter, kData, kData, kData}, rules::Suppress,
          kOwnOutput)
          .Ranks(),
      Row(DETECTION_POSTPROCESS, {kData, kData, kData}, rules::Detect,
          kOwnOutput)
          .Ranks(),
      Row(MAX_POOL_WITH_ARGMAX, {kData}, rules::PoolWithPlaces),
      Row(MAX_UNPOOL, {kData, kData}, rules::Unpool),
      Row(LANDMARKS_TO_MATRIX, {kData}, rules::CropMatrix),
      Row(TRANSFORM_LANDMARKS, {kData, kData}, rules::MoveLandmarks),
      Row(TRANSFORM_BILINEAR, {kData, kData}, rules::Warp),

      // Shapes and indices.
      Row(SHAPE, {kData}, rules::ShapeOf, kOwnOutput)
          .Integer(kNoOutput, {1, 1})
          .Complex(),
      Row(RANK, {kData}, rules::Scalar, kOwnOutput)
          .Integer(kNoOutput, {1, 1})
          .Complex(),
      Row(UNIQUE, {kParameter}, rules::Unique, kOwnOutput),
      Row(WHERE, {kParameter}, rules::Positions, kOwnOutput),
      Row(BROADCAST_ARGS, {kParameter, kParameter}, rules::BroadcastRank,
          kOwnOutput),
      Row(ONE_HOT, {kIndices, kParameter, kData, kData}, rules::OneHot, kAny)
          .Integer(kSelects, {1}),
      Row(RANGE, {kParameter, kParameter, kParameter}, rules::Sequence,
          kOwnOutput),
  };

  std::vector<OpDescription> descriptions;
  for (const Row& row : rows) descriptions.push_back(row.description());
  std::ranges::sort(descriptions, {}, &OpDescription::code);
  return descriptions;
}

}  // namespace
}  // namespace op_rows

std::span<const OpDescription> AllDescriptions() {
  static const auto* const descriptions =
      new std::vector(op_rows::MakeDescriptions());
  return *descriptions;
}

}  // namespace qcast
