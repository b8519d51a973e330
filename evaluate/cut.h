// Ending a graph early, where an operator cannot run or a probe is wanted.

#ifndef QCAST_EVALUATE_CUT_H_
#define QCAST_EVALUATE_CUT_H_

#include <string>
#include <vector>

#include "ir/graph.h"

namespace qcast {

// The outputs. Where an operator cannot run, or chooses among boxes, the last
// float tensors before it stand in for them.
std::vector<TensorId> LastResults(const Model& model, int subgraph);

// Makes those tensors the outputs, under their own names.
void SetOutputs(const std::vector<TensorId>& ids, int subgraph, Model& model);

void DropUnrunnable(Model& model, int subgraph);

// Does both for the tensors of those names. False unless the graph has them
// all. If the whole graph can run, they follow its own outputs instead.
bool CutAt(const std::vector<std::string>& names, int subgraph, Model& model);

}  // namespace qcast

#endif  // QCAST_EVALUATE_CUT_H_
