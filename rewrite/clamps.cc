#include "rewrite/clamps.h"

#include <algorithm>
#include <utility>

#include "ir/edit.h"
#include "ir/geometry.h"
#include "ir/op_description.h"

namespace qcast {

Range ClampOf(const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  return description != nullptr && description->only_clamps
             ? description->responsive_range
             : FusedClamp(op.attributes).value_or(Range::All());
}

std::vector<Operator> SplitActivation(Subgraph& graph, Operator op) {
  const auto fits = [&](const OpDescription& description) {
    return description.only_clamps &&
           description.responsive_range == ClampOf(op);
  };
  const OpCode code = std::ranges::find_if(AllDescriptions(), fits)->code;
  const TensorId result = op.outputs[0];
  Tensor sums = graph.tensors[result];
  sums.name += "/sums";
  op.outputs[0] = AddTensor(graph, std::move(sums));
  op.attributes.activation = Activation::NONE;
  Operator clamp = {code, op.outputs, {result}};
  if (op.precision == Precision::kInteger) clamp.precision = op.precision;
  return {std::move(op), std::move(clamp)};
}

}  // namespace qcast
