// Questions that several passes ask of a graph.

#ifndef QCAST_IR_MATCH_H_
#define QCAST_IR_MATCH_H_

#include <optional>
#include <vector>

#include "ir/edit.h"
#include "ir/graph.h"
#include "ir/op_description.h"

namespace qcast {

bool IsFloatConstant(const Subgraph& graph, TensorId id);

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

// Whether it is a composite RMSNorm, whose second input is a float constant
// that only multiplies the result.
bool IsNormWithGain(const Model& model, const Subgraph& graph,
                    const Operator& op);

// How many times the largest magnitude holds the smallest that is not zero.
float MagnitudeRatio(const Tensor& constant);

// One over each value. Nothing unless it is a float constant, and each result
// is a normal float.
std::optional<std::vector<float>> Reciprocals(const Subgraph& graph,
                                              TensorId id);

// Values that differ more than this lose most of their steps to one scale.
constexpr float kUnlikeRanges = 16;

// By tensor: whether it is the model's tail, with no weights after it.
std::vector<bool> FindTail(const Subgraph& graph);

// By tensor: whether it is the model's head, with no layer before it. An outer
// product mixes no values, and is no layer.
std::vector<bool> FindHead(const Subgraph& graph);

}  // namespace qcast

#endif  // QCAST_IR_MATCH_H_
