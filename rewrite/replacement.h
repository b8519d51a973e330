#ifndef QCAST_REWRITE_REPLACEMENT_H_
#define QCAST_REWRITE_REPLACEMENT_H_

#include <string>
#include <vector>

#include "ir/graph.h"

namespace qcast {

// Collects the operators that take the place of one. Adding one invalidates
// references to the graph's tensors.
class Replacement {
 public:
  // `op` has an output, and outlives this.
  Replacement(Subgraph& graph, const Operator& op) : graph_(graph), op_(op) {}

  TensorId Constant(Tensor values);
  TensorId Ints(const std::vector<int>& values);

  // A new tensor of the same type as `like`. A size of -1 is open.
  TensorId Like(TensorId like, const Shape& shape);

  // Returns the first output.
  TensorId Add(Operator step);

  // The result has the type of the first input.
  TensorId Add(OpCode code, std::vector<TensorId> inputs, const Shape& shape,
               Attributes attributes = {});

  // One size may be -1.
  TensorId Reshape(TensorId id, const Shape& shape);

  // The last operator writes the replaced one's outputs.
  std::vector<Operator> Finish();

 private:
  std::string NewName() const;

  Subgraph& graph_;
  const Operator& op_;
  std::vector<Operator> steps_;
};

}  // namespace qcast

#endif  // QCAST_REWRITE_REPLACEMENT_H_
