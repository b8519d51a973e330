#include "rewrite/finalize.h"

#include <algorithm>
#include <set>

#include "model/edit.h"
#include "model/versions.h"

namespace qcast {
namespace {

void RestorePortNames(Subgraph& graph, const Subgraph& original) {
  std::set<std::string> names;
  std::set<TensorId> ports;
  for (const auto list : {&Subgraph::outputs, &Subgraph::inputs}) {
    for (size_t i = 0; i < (graph.*list).size(); ++i) {
      const TensorId id = (graph.*list)[i];
      graph.tensors[id].name = original.tensors[(original.*list)[i]].name;
      names.insert(graph.tensors[id].name);
      ports.insert(id);
    }
  }
  for (TensorId id = 0; id < std::ssize(graph.tensors); ++id) {
    Tensor& tensor = graph.tensors[id];
    if (!ports.contains(id) && tensor.quantization &&
        names.contains(tensor.name)) {
      tensor.name += "/quantized";
    }
  }
}

}  // namespace

void Finalize(Model& model, const Model& original) {
  for (const EntryPoint& entry : EntryPoints(model)) {
    RestorePortNames(model.subgraphs[entry.subgraph],
                     original.subgraphs[entry.subgraph]);
  }
  for (Subgraph& graph : model.subgraphs) {
    for (Operator& op : graph.operators) {
      op.version = std::max(op.version, RequiredVersion(graph, op));
    }
    DropUnusedTensors(graph);
  }
  // The first depends on the operators' versions, the second on their order.
  std::erase_if(model.metadata, [](const Metadata& entry) {
    return entry.name == "min_runtime_version" ||
           entry.name == "model_control_dependencies";
  });
}

}  // namespace qcast
