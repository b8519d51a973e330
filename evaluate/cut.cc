#include "evaluate/cut.h"

#include <algorithm>

#include "ir/edit.h"
#include "kernels/program.h"

namespace qcast {

std::vector<TensorId> LastResults(const Model& model, int subgraph) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const Program program(model, Device::kCpu);
  if (program.schedule(subgraph).obstacle.ok()) return graph.outputs;
  const std::vector<int>& runnable = program.schedule(subgraph).operators;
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
  for (const int index : program.schedule(subgraph).operators) {
    erase[index] = false;
  }
  EraseOperators(graph, erase);
}

void SetOutputs(const std::vector<TensorId>& ids, int subgraph, Model& model) {
  model.subgraphs[subgraph].outputs = ids;
  for (Signature& signature : model.signatures) signature.outputs.clear();
}

bool CutAt(const std::vector<std::string>& names, int subgraph, Model& model) {
  DropUnrunnable(model, subgraph);
  const Subgraph& graph = model.subgraphs[subgraph];
  std::vector<TensorId> ids(names.size(), kNoTensor);
  for (const Operator& op : graph.operators) {
    for (const TensorId id : op.outputs) {
      const auto place = std::ranges::find(names, graph.tensors[id].name);
      if (place != names.end()) ids[place - names.begin()] = id;
    }
  }
  SetOutputs(ids, subgraph, model);
  return !names.empty() && std::ranges::count(ids, kNoTensor) == 0;
}

}  // namespace qcast
