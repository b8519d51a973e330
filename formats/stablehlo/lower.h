// Lowering the graph's operators to StableHLO's operations.

#ifndef QCAST_FORMATS_STABLEHLO_LOWER_H_
#define QCAST_FORMATS_STABLEHLO_LOWER_H_

#include <functional>
#include <optional>
#include <vector>

#include "formats/stablehlo/emitter.h"
#include "ir/node.h"

namespace qcast::stablehlo {

// One operator, whose operands have passed its shape rule.
struct Site {
  const Attributes& attributes() const { return op.attributes; }
  bool has_input(int index) const { return op.input(index) != kNoTensor; }
  // A parameter's values. Nothing if they are known only at run time.
  std::optional<std::vector<int>> ints(int index) const;
  // The same for axes of an operand of that rank: sorted, and none negative.
  std::optional<Axes> axes(int index, int rank) const;

  Emitter& out;
  const Operator& op;
  // Its open sizes are kProbe.
  const Node& node;
  // The declared types of its outputs, with the shapes that it gives them.
  Values outputs;
  // An input as the tensor stores it, and as floats if that is as codes.
  std::function<Value(int)> stored;
  std::function<Value(int)> real;
  // Codes if all its data are at hand as codes of its output's type, else
  // floats.
  std::function<Value(int)> data;
};

constexpr int kProbe = 251;

// Each gives one value for each output, as codes of any type or as floats. They
// return Unimplemented for an operator that is another's, or has a form that
// they lack.
using Lowered = absl::StatusOr<Values>;
Lowered LowerElementwise(const Site& site);
Lowered LowerReduction(const Site& site);
Lowered LowerMovement(const Site& site);
Lowered LowerLayer(const Site& site);

inline std::vector<int> Narrow(const std::vector<int64_t>& numbers) {
  return {numbers.begin(), numbers.end()};
}

// The operator's fused activation, on codes or on floats.
absl::StatusOr<Value> Activate(const Site& site, Value value);

}  // namespace qcast::stablehlo

#endif  // QCAST_FORMATS_STABLEHLO_LOWER_H_
