#include "data/text/token_ports.h"

#include <algorithm>
#include <vector>

namespace qcast {
namespace {

bool IsIndex(const Tensor& tensor) {
  return tensor.type == ElementType::INT32 || tensor.type == ElementType::INT64;
}

// The rows of the table, if the operator is a lookup.
int TableRows(const Subgraph& graph, const Operator& op) {
  const bool is_gather =
      (op.code == OpCode::GATHER && op.attributes.axis == 0) ||
      op.code == OpCode::GATHER_ND;
  const bool is_composite = op.code == OpCode::STABLEHLO_COMPOSITE &&
                            op.attributes.name == "odml.embedding_lookup";
  if (op.code != OpCode::EMBEDDING_LOOKUP && !is_gather && !is_composite) {
    return 0;
  }
  const TensorId table = op.input(is_gather ? 0 : 1);
  return table != kNoTensor && graph.tensors[table].rank() == 2
             ? graph.tensors[table].shape[0]
             : 0;
}

}  // namespace

std::vector<int> TableRowsOfInputs(const Subgraph& graph) {
  // Backward, since ids may be reshaped, cast or clamped on their way.
  std::vector<int> rows(graph.tensors.size());
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    int most = TableRows(graph, *op);
    for (const TensorId id : op->outputs) most = std::max(most, rows[id]);
    for (const TensorId id : op->inputs) {
      if (id != kNoTensor && IsIndex(graph.tensors[id])) {
        rows[id] = std::max(rows[id], most);
      }
    }
  }
  std::vector<int> by_input(graph.inputs.size());
  std::ranges::transform(graph.inputs, by_input.begin(),
                         [&](TensorId id) { return rows[id]; });
  return by_input;
}

bool TakesTokens(const Model& model) {
  return std::ranges::any_of(EntryPoints(model), [&](const EntryPoint& entry) {
    const std::vector<int> rows =
        TableRowsOfInputs(model.subgraphs[entry.subgraph]);
    return std::ranges::count(rows, 0) < std::ssize(rows);
  });
}

std::optional<TokenPorts> FindTokenPorts(const Model& model,
                                         const EntryPoint& entry) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  const std::vector<int> rows = TableRowsOfInputs(graph);
  for (int input = 0; input < std::ssize(rows); ++input) {
    const Tensor& tokens = graph.tensors[graph.inputs[input]];
    for (int output = 0; output < std::ssize(graph.outputs); ++output) {
      const Tensor& logits = graph.tensors[graph.outputs[output]];
      if (rows[input] > 1 && logits.rank() > tokens.rank() &&
          logits.shape.back() == rows[input] &&
          logits.num_elements() == tokens.num_elements() * rows[input]) {
        return TokenPorts{input, output};
      }
    }
  }
  return std::nullopt;
}

}  // namespace qcast
