// An operator together with the actual shapes and memory of its operands: what
// shape rules and kernels see.

#ifndef QCAST_IR_NODE_H_
#define QCAST_IR_NODE_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace qcast {

struct Operand {
  // A view of a tensor's declared shape and, for a constant, of its data.
  static Operand Of(const Tensor& tensor);

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t size() const { return NumElements(shape); }
  int64_t num_bytes() const { return (size() * BitWidth(type) + 7) / 8; }

  template <typename T>
  T* as() const {
    return static_cast<T*>(data);
  }
  std::span<float> floats() const {
    return {as<float>(), static_cast<size_t>(size())};
  }

  // The elements of an integer operand of any width.
  std::vector<int64_t> Ints() const;

  // A constant that owns a copy of the data.
  Tensor Copy(std::string name) const;

  ElementType type = ElementType::FLOAT32;
  Shape shape;
  const UniformType* quantization = nullptr;
  // Kernels write only to outputs and state.
  void* data = nullptr;
  // The data stays where and as it is for as long as the kernel lives.
  bool is_constant = false;
  // For an observer: what the kernel left in its node's `extremes`, if
  // anything.
  std::span<const float> extremes;
};

struct Node {
  bool has_input(int index) const {
    return index >= 0 && index < std::ssize(inputs) && inputs[index] != nullptr;
  }
  const Operand& input(int index) const { return *inputs[index]; }
  const Operand& output(int index = 0) const { return *outputs[index]; }
  const Attributes& attributes() const { return op->attributes; }

  const Operator* op = nullptr;
  std::vector<const Operand*> inputs;  // Null where absent.
  std::vector<Operand*> outputs;
  // If set, a recurrent kernel shows it what its states and intermediates hold
  // at each step.
  std::function<void(TensorId, std::span<float>)> trace;
  // If set, it is empty. A kernel that has its results in registers may leave
  // two rows there: the least of each channel, and the greatest. They pass over
  // NaNs.
  std::vector<float>* extremes = nullptr;
};

// A node for the declared shapes of an operator's tensors.
class DeclaredNode : public Node {
 public:
  DeclaredNode(const Subgraph& graph, const Operator& op);
  DeclaredNode(const DeclaredNode&) = delete;
  DeclaredNode& operator=(const DeclaredNode&) = delete;

 private:
  std::deque<Operand> operands_;
};

// The values of a constant of integers; nothing for any other tensor.
std::optional<std::vector<int64_t>> ConstantInts(const Subgraph& graph,
                                                 TensorId id);

}  // namespace qcast

#endif  // QCAST_IR_NODE_H_
