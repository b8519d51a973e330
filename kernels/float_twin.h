// What running a quantized node on a float kernel takes.

#ifndef QCAST_KERNELS_FLOAT_TWIN_H_
#define QCAST_KERNELS_FLOAT_TWIN_H_

#include <span>
#include <utility>
#include <vector>

#include "kernels/kernel.h"

namespace qcast {

// A node like another, whose quantized operands are float32 instead.
class FloatTwin {
 public:
  explicit FloatTwin(const Node& original) : op(*original.op) {
    operands_.reserve(original.inputs.size() + original.outputs.size());
    node.op = &op;
    for (const Operand* input :
         std::span(original.inputs).first(op.inputs.size())) {
      node.inputs.push_back(input != nullptr ? Add(*input) : nullptr);
    }
    for (const Operand* output : original.outputs) {
      node.outputs.push_back(Add(*output));
    }
  }
  FloatTwin(const FloatTwin&) = delete;
  FloatTwin& operator=(const FloatTwin&) = delete;

  Operand& input(int index) {
    return *const_cast<Operand*>(node.inputs[index]);
  }

  Operator op;
  Node node;
  Kernel kernel;

 private:
  Operand* Add(Operand operand) {
    if (std::exchange(operand.quantization, nullptr) != nullptr) {
      operand.type = ElementType::FLOAT32;
    }
    return &operands_.emplace_back(std::move(operand));
  }

  std::vector<Operand> operands_;
};

// A constant's real values under `type`, which are made once.
void* Dequantized(const Operand& constant, const UniformType& type,
                  Workspace& workspace);

}  // namespace qcast

#endif  // QCAST_KERNELS_FLOAT_TWIN_H_
