// How long a model takes on a target, in nanoseconds and at its declared
// shapes. A target without times counts work, in no unit.

#ifndef QCAST_TARGETS_TIMING_H_
#define QCAST_TARGETS_TIMING_H_

#include "ir/graph.h"
#include "targets/target.h"

namespace qcast {

// The least saving for which qcast changes how an operator computes. Calling a
// model from an application takes about as long.
constexpr double kLeastSaving = 5000;

// If it ran in that form, whatever its tensors' types are.
double OperatorTime(const Subgraph& graph, const Operator& op, Form form,
                    const Target& target);

// Of a QUANTIZE of the tensor to that integer form, or a DEQUANTIZE from it.
double CastTime(const Tensor& tensor, OpCode cast, Form form,
                const Target& target);

// Of looking each of the tensor's codes up in a table.
double TableTime(const Tensor& tensor, const Target& target);

// Of a subgraph as it is. What it calls counts once.
double ModelTime(const Model& model, int subgraph, const Target& target);

// Whether the delegate declines the operator in int8, and float is faster even
// with the casts around it.
bool IsSlowInInt8(const Subgraph& graph, const Operator& op,
                  const Target& target);

}  // namespace qcast

#endif  // QCAST_TARGETS_TIMING_H_
