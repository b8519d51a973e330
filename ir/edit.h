// What passes use to look at a graph and to change it.

#ifndef QCAST_IR_EDIT_H_
#define QCAST_IR_EDIT_H_

#include <string>
#include <vector>

#include "ir/graph.h"

namespace qcast {

// Who makes and who reads each tensor, at the time of construction.
class Uses {
 public:
  static constexpr int kNone = -1;

  explicit Uses(const Subgraph& graph);

  // An index into Subgraph::operators, or kNone.
  int producer(TensorId id) const { return uses_[id].producer; }
  const std::vector<int>& consumers(TensorId id) const {
    return uses_[id].consumers;
  }
  bool is_output(TensorId id) const { return uses_[id].is_output; }

  // The operator that alone can see the tensor, or kNone.
  int sole_consumer(TensorId id) const;

 private:
  struct Use {
    int producer = kNone;
    std::vector<int> consumers;
    bool is_output = false;
  };
  std::vector<Use> uses_;
};

// Invalidates references to the graph's tensors.
TensorId AddTensor(Subgraph& graph, Tensor tensor);

// A float32 activation with the shape of `like`, and its name plus `suffix`.
Tensor ActivationLike(const Tensor& like, const std::string& suffix);

// The same, holding codes of `type`.
Tensor QuantizedLike(const Tensor& like, const std::string& suffix,
                     const UniformType& type);

TensorId AddInt32Constant(Subgraph& graph, std::string name,
                          const std::vector<int>& values);

// Gives an operator a float32 constant of its own, like the one that it had.
void SetConstant(Subgraph& graph, Operator& op, int input,
                 std::vector<float> values);

// Makes operators and the graph's outputs read replacements[id] for each id.
// The list starts as IdentityMap, and may hold chains.
std::vector<TensorId> IdentityMap(const Subgraph& graph);
void ReplaceUses(Subgraph& graph, const std::vector<TensorId>& replacements);

// Lets users know `op` by the type and output names of `replaced` too.
void InheritNames(const Subgraph& graph, const Operator& replaced,
                  Operator& op);

// Puts `replacement` in the place of `op`, under whose names users still know
// it.
void ReplaceOperator(const Subgraph& graph, Operator& op, Operator replacement);

// Makes `op` write the output of `next`, whose work it has taken over. The
// caller erases `next`.
void Absorb(const Subgraph& graph, Operator& op, const Operator& next);

// Removes the operators whose flag is set.
void EraseOperators(Subgraph& graph, const std::vector<bool>& erase);

// Drops the tensors that nothing refers to. It renumbers the others, so it is
// the last step before writing.
void DropUnusedTensors(Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_IR_EDIT_H_
