// What a model costs to run, at its declared shapes. It need not be valid.

#ifndef QCAST_TARGETS_COST_H_
#define QCAST_TARGETS_COST_H_

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace qcast {

// The multiply-accumulates of a convolution, a matrix product or a recurrent
// operator, with the taps that lie in the padding. Zero for any other.
int64_t CountMacs(const Subgraph& graph, const Operator& op);

// Those of one run, and never zero.
double WorkOf(const Subgraph& graph);

// By operator: the bytes that computed tensors hold while it runs.
std::vector<int64_t> LiveBytes(const Subgraph& graph);

// The most bytes that computed tensors hold at once while the subgraph runs in
// order, with its inputs, outputs, states and callees. An arena needs at least
// this, unless its runtime works in place.
int64_t PeakActivationBytes(const Model& model, int subgraph);

}  // namespace qcast

#endif  // QCAST_TARGETS_COST_H_
