// Raising StableHLO's operations to the graph's operators. Each function takes
// a site whose operands are floats where they were quantized, and returns
// Unimplemented for a form that the graph lacks.

#ifndef QCAST_FORMATS_STABLEHLO_RAISE_H_
#define QCAST_FORMATS_STABLEHLO_RAISE_H_

#include <optional>
#include <string_view>
#include <vector>

#include "formats/mlir/importer.h"

namespace qcast::mlir {

using Raised = absl::StatusOr<Value>;
using Axes = std::vector<int>;

// Null if `name` is no elementwise operation. It has no dialect.
using Raise = Raised (*)(Site&);
Raise FindElementwise(std::string_view name);

// With NumPy's broadcasting, which stays pending where all operands repeat.
Value Elementwise(GraphBuilder& builder, OpCode code, const Values& operands);
// One number, at every place of `like`.
Value Splat(GraphBuilder& builder, double number, const Value& like);

Raised RaiseConstant(Site& site);
Raised RaiseIota(Site& site);
Raised RaiseDimensionSize(Site& site);
Raised RaiseBroadcast(Site& site);
Raised RaiseTranspose(Site& site);
Raised RaiseReshape(Site& site);
Raised RaiseConcatenate(Site& site);
Raised RaisePad(Site& site);
Raised RaiseReverse(Site& site);

Raised RaiseSlice(Site& site);
Raised RaiseDynamicSlice(Site& site);
Raised RaiseRealDynamicSlice(Site& site);
Raised RaiseDynamicUpdateSlice(Site& site);
Raised RaiseGather(Site& site);
Raised RaiseScatter(Site& site);

Raised RaiseDot(Site& site);
Raised RaiseConvolution(Site& site);
Raised RaiseBatchNorm(Site& site);

absl::StatusOr<Values> RaiseReduce(Site& site);
absl::StatusOr<Values> RaiseTopK(Site& site, const Attribute& k);
Raised RaiseReduceWindow(Site& site);

// The value with that quantized type. Where LiteRT has an integer operator for
// the operation that made it from quantized operands, that is what makes it.
Raised Requantize(GraphBuilder& builder, const Value& value,
                  const UniformType& type);

// What they share.

// `count` numbers. An attribute that is absent has `absent` for each.
absl::StatusOr<std::vector<int>> NumbersOf(const Attribute& attribute,
                                           int64_t count,
                                           std::optional<int> absent = {});
// Distinct axes below `rank`; none if it is absent.
absl::StatusOr<Axes> AxesOf(const Attribute& attribute, int rank);
// The axes below `rank` that are in neither list.
Axes OtherAxes(int rank, const Axes& some, const Axes& more = {});
Axes Joined(Axes first, const Axes& second, const Axes& third = {});
// What a list has at those axes; `spare` at kSpare.
std::vector<int> Picked(const std::vector<int>& list, const Layout& axes,
                        int spare = 1);

// Of the region of a reduction, a windowed one or a scatter.
Reducer ReducerOf(const Operation& op);
// The subgraph from which LiteRT reads that.
absl::StatusOr<int> AddReducer(Site& site, Reducer reducer, ElementType type);

// A negative amount crops. kNoTensor fills with zeros.
TensorId Pad(GraphBuilder& builder, TensorId id, std::vector<int> low,
             std::vector<int> high, TensorId fill = kNoTensor);
// Puts `gaps` elements between neighbours.
TensorId Spread(GraphBuilder& builder, TensorId id,
                const std::vector<int>& gaps, TensorId fill);
// A size of kOpen takes the whole axis.
TensorId Slice(GraphBuilder& builder, TensorId id,
               const std::vector<int>& starts, const Shape& sizes);
// SAME or VALID, if one of them pads so. Else the image is padded.
Padding PadForWindow(GraphBuilder& builder, TensorId& image,
                     const std::vector<int>& extents,
                     const std::vector<int>& strides,
                     const std::vector<int>& pads, TensorId fill = kNoTensor);

}  // namespace qcast::mlir

#endif  // QCAST_FORMATS_STABLEHLO_RAISE_H_
