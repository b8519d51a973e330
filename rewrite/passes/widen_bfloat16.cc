#include "model/convert.h"
#include "rewrite/passes.h"

namespace qcast {

absl::Status WidenBfloat16(Subgraph& graph) {
  for (Operator& op : graph.operators) {
    for (const char* field : {"in_data_type", "out_data_type"}) {
      if (op.options.Int(field) == static_cast<int>(ElementType::BFLOAT16)) {
        op.options.Erase(field);
      }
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
