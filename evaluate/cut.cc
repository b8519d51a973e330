#include "evaluate/cut.h"

#include <algorithm>

#include "ir/edit.h"
#include "ir/walk.h"
#include "kernels/program.h"

namespace qcast {
namespace {

// The operators whose results can be compared value by value. Behind a choice
// among boxes they cannot, since one box more shifts all the others.
std::vector<int> Comparable(const Program& program, int subgraph) {
  const Subgraph& graph = program.model().subgraphs[subgraph];
  std::vector<bool> is_chosen(graph.tensors.size());
  std::vector<int> operators;
  for (const int index : program.schedule(subgraph).operators) {
    const Operator& op = graph.operators[index];
    if (op.code == OpCode::DETECTION_POSTPROCESS ||
        op.code == OpCode::NON_MAX_SUPPRESSION_V4 ||
        op.code == OpCode::NON_MAX_SUPPRESSION_V5 ||
        AnyMarked(op.inputs, is_chosen)) {
      Mark(op.outputs, is_chosen);
    } else {
      operators.push_back(index);
    }
  }
  return operators;
}

}  // namespace

std::vector<TensorId> LastResults(const Model& model, int subgraph) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const Program program(model, Device::kCpu);
  const std::vector<int> runnable = Comparable(program, subgraph);
  if (program.schedule(subgraph).obstacle.ok() &&
      runnable.size() == graph.operators.size()) {
    return graph.outputs;
  }
  const Uses uses(graph);
  std::vector<TensorId> ids;
  for (const int index : runnable) {
    for (const TensorId id : graph.operators[index].outputs) {
      const bool is_last =
          uses.is_output(id) ||
          std::ranges::any_of(uses.consumers(id), [&](int consumer) {
            return !std::ranges::binary_search(runnable, consumer);
          });
      if (is_last && graph.tensors[id].is_float()) ids.push_back(id);
    }
  }
  return ids;
}

void DropUnrunnable(Model& model, int subgraph) {
  const Program program(model, Device::kCpu);
  Subgraph& graph = model.subgraphs[subgraph];
  std::vector<bool> erase(graph.operators.size(), true);
  for (const int index : Comparable(program, subgraph)) erase[index] = false;
  EraseOperators(graph, erase);
}

void SetOutputs(const std::vector<TensorId>& ids, int subgraph, Model& model) {
  model.subgraphs[subgraph].outputs = ids;
  for (Signature& signature : model.signatures) signature.outputs.clear();
}

bool CutAt(const std::vector<std::string>& names, int subgraph, Model& model) {
  const bool runs =
      Program(model, Device::kCpu).schedule(subgraph).obstacle.ok();
  if (!runs) DropUnrunnable(model, subgraph);
  const Subgraph& graph = model.subgraphs[subgraph];
  std::vector<TensorId> ids(names.size(), kNoTensor);
  for (const Operator& op : graph.operators) {
    for (const TensorId id : op.outputs) {
      const auto place = std::ranges::find(names, graph.tensors[id].name);
      if (place != names.end()) ids[place - names.begin()] = id;
    }
  }
  if (runs) ids.insert(ids.begin(), graph.outputs.begin(), graph.outputs.end());
  SetOutputs(ids, subgraph, model);
  return !names.empty() && std::ranges::count(ids, kNoTensor) == 0;
}

}  // namespace qcast
