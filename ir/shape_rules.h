// The rules that give an operator's output shapes. Each also checks all that
// its kernels rely on, so that kernels need not. They may read the values of
// Role::kParameter inputs.

#ifndef QCAST_IR_SHAPE_RULES_H_
#define QCAST_IR_SHAPE_RULES_H_

#include <cstdint>
#include <vector>

#include "ir/node.h"

namespace qcast::shape_rules {

// Wide, so that the caller can check the limits in one place.
using Sizes = std::vector<int64_t>;
using Result = absl::StatusOr<std::vector<Sizes>>;

inline Sizes SizesOf(const Shape& shape) {
  return {shape.begin(), shape.end()};
}
inline Result One(Sizes sizes) { return std::vector<Sizes>{std::move(sizes)}; }

// An absent input passes these checks, and a quantized operand is float32.
absl::Status CheckSize(const Node& node, int index, int64_t size);
absl::Status CheckInput(const Node& node, int index, ElementType type);
absl::Status CheckOutputs(const Node& node,
                          const std::vector<ElementType>& types);

// Arithmetic: compute_shapes.cc.
Result SameAsInput(const Node& node);
Result AlongLastAxis(const Node& node);
Result BroadcastInputs(const Node& node);
Result Select(const Node& node);
Result Convolution(const Node& node);
Result DepthwiseConvolution(const Node& node);
Result TransposedConvolution(const Node& node);
Result VolumeConvolution(const Node& node);
Result TransposedVolumeConvolution(const Node& node);
Result FullyConnected(const Node& node);
Result BatchMatmul(const Node& node);
Result Pool(const Node& node);
Result Resize(const Node& node);
Result Reduce(const Node& node);
Result ArgReduce(const Node& node);
Result Cumulate(const Node& node);
Result TopK(const Node& node);
Result ShapeOf(const Node& node);
Result Sequence(const Node& node);
Result Positions(const Node& node);
Result BroadcastRank(const Node& node);
Result OneHot(const Node& node);
Result Lstm(const Node& node);
Result Rnn(const Node& node);
Result Svdf(const Node& node);

// Moving data: movement_shapes.cc.
Result Reshape(const Node& node);
Result Squeeze(const Node& node);
Result ExpandDims(const Node& node);
Result Transpose(const Node& node);
Result SliceOf(const Node& node);
Result StridedSliceOf(const Node& node);
Result UpdateSlice(const Node& node);
Result Concatenate(const Node& node);
Result Pack(const Node& node);
Result Unpack(const Node& node);
Result Split(const Node& node);
Result SplitSizes(const Node& node);
Result Pad(const Node& node);
Result MirrorPad(const Node& node);
Result Gather(const Node& node);
Result GatherNd(const Node& node);
Result Lookup(const Node& node);
Result Tile(const Node& node);
Result BroadcastTo(const Node& node);
Result Reverse(const Node& node);
Result Fill(const Node& node);
Result SpaceToDepth(const Node& node);
Result DepthToSpace(const Node& node);
Result SpaceToBatch(const Node& node);
Result BatchToSpace(const Node& node);

// Scattering, segments and lookups: index_shapes.cc.
Result ScatterNd(const Node& node);
Result SparseToDense(const Node& node);
Result SortedSegments(const Node& node);
Result Segments(const Node& node);
Result SparseLookup(const Node& node);
Result KeyedLookup(const Node& node);
Result Unique(const Node& node);
Result ReverseSequence(const Node& node);
Result Diagonal(const Node& node);
Result SetDiagonal(const Node& node);
Result Buckets(const Node& node);

// Bits, hashes and random numbers: bit_shapes.cc.
Result Scalar(const Node& node);
Result Bitcast(const Node& node);
Result HashProjection(const Node& node);
Result RandomValues(const Node& node);
Result RandomClasses(const Node& node);
Result RandomBits(const Node& node);

// The rules that share work with their kernels are in sound.h, detection.h,
// mediapipe.h and stablehlo.h.

}  // namespace qcast::shape_rules

#endif  // QCAST_IR_SHAPE_RULES_H_
