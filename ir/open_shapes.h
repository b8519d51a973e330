// Shapes that have -1 for each size that is known only at run time.

#ifndef QCAST_IR_OPEN_SHAPES_H_
#define QCAST_IR_OPEN_SHAPES_H_

#include <vector>

#include "base/status.h"
#include "ir/graph.h"

namespace qcast {

constexpr int kOpen = -1;

void SetOpenShape(Tensor& tensor, const Shape& shape);

// Whether some sizes for the open ones make the two equal.
bool AreCompatible(const Shape& a, const Shape& b);

// The product of the sizes, or kOpen.
int OpenProduct(const Shape& shape);

// Whether a reshape leaves each open axis as it is.
bool KeepsOpenAxes(const Shape& from, const Shape& to);

// The operator alone with its operands, whose open sizes are `size`.
Subgraph WithOpenSizesAt(const Subgraph& graph, const Operator& op, int size);

// OutputShapes for operands with open sizes. A size is open if it changes with
// theirs.
absl::StatusOr<std::vector<Shape>> OpenOutputShapes(const Subgraph& graph,
                                                    const Operator& op);

}  // namespace qcast

#endif  // QCAST_IR_OPEN_SHAPES_H_
