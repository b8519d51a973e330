// Questions that several passes ask of a graph.

#ifndef QCAST_REWRITE_MATCH_H_
#define QCAST_REWRITE_MATCH_H_

#include <optional>
#include <vector>

#include "model/edit.h"
#include "model/graph.h"
#include "model/op_description.h"

namespace qcast {

bool IsFloatConstant(const Subgraph& graph, TensorId id);

// The values of a constant of integers; nothing for any other tensor.
std::optional<std::vector<int64_t>> ConstantInts(const Subgraph& graph,
                                                 TensorId id);

// Whether the sizes of the axes from `first` up to, and without, `last` are
// fixed.
bool IsStatic(const Tensor& tensor, int first = 0, int last = kMaxRank);

// Whether it is no cast, and any operand is float32.
bool TouchesFloat(const Subgraph& graph, const Operator& op);

// Whether every operand that holds values is float32, and the operator can run.
bool IsPlainFloat(const Subgraph& graph, const Operator& op);

// A float FULLY_CONNECTED with a constant matrix and computed data.
bool IsDenseLayer(const Subgraph& graph, const Operator& op);

// A binary operator as a computed operand and a float constant.
struct WithConstant {
  TensorId computed;
  TensorId constant;
};
std::optional<WithConstant> MatchConstantOperand(const Subgraph& graph,
                                                 const Operator& op);

// How many times the largest magnitude holds the smallest that is not zero.
float MagnitudeRatio(const Tensor& constant);

// Values that differ more than this lose most of their steps to one scale.
constexpr float kUnlikeRanges = 16;

// By tensor: whether it is the model's tail, with no weights after it.
std::vector<bool> FindTail(const Subgraph& graph);

// By tensor: whether it is the model's head, with no layer before it. An outer
// product mixes no values, and is no layer.
std::vector<bool> FindHead(const Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_REWRITE_MATCH_H_
