#include "ir/convert.h"
#include "rewrite/passes.h"

namespace qcast {

absl::Status WidenBfloat16(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    for (ElementType* type :
         {&op.attributes.in_data_type, &op.attributes.out_data_type}) {
      if (*type == ElementType::BFLOAT16) *type = ElementType::FLOAT32;
    }
  }
  for (Tensor& tensor : graph.tensors) {
    if (tensor.type != ElementType::BFLOAT16) continue;
    if (tensor.is_constant()) {
      QCAST_ASSIGN_OR_RETURN(tensor, ToFloat32(tensor));
    }
    tensor.type = ElementType::FLOAT32;
  }
  return absl::OkStatus();
}

}  // namespace qcast
