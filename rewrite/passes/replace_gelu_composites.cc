#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "ir/control_flow.h"
#include "ir/edit.h"
#include "kernels/executor.h"
#include "rewrite/activations.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// Converters name the two forms of GELU in several ways, so the decomposition
// is asked instead.
std::optional<Operator> FindActivation(const Program& program, int subgraph) {
  const Subgraph& graph = program.model().subgraphs[subgraph];
  const std::span<const float> probes = ActivationProbes().values<float>();
  Tensor input = graph.tensors[graph.inputs[0]];
  if (input.num_elements() == 0 || !program.schedule(subgraph).obstacle.ok()) {
    return std::nullopt;
  }
  Executor executor(program);
  std::vector<float> results;
  while (results.size() < probes.size()) {
    std::vector<float> values(input.num_elements());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = probes[(results.size() + i) % probes.size()];
    }
    input.data = Buffer::Own(std::move(values));
    const auto outputs = executor.Run(subgraph, {&input, 1});
    if (!outputs.ok() || !outputs->at(0).is_float() ||
        outputs->at(0).shape != input.shape) {
      return std::nullopt;
    }
    std::ranges::copy(outputs->at(0).values<float>(),
                      std::back_inserter(results));
  }
  results.resize(probes.size());
  return MatchActivation(results);
}

}  // namespace

void ReplaceGeluComposites(Model& model) {
  std::vector<int> callers = CountCallers(model);
  std::optional<Program> program;
  for (Subgraph& graph : model.subgraphs) {
    for (Operator& op : graph.operators) {
      if (op.code != OpCode::STABLEHLO_COMPOSITE || op.inputs.size() != 1 ||
          op.outputs.size() != 1 ||
          !absl::StrContains(absl::AsciiStrToLower(op.attributes.name),
                             "gelu") ||
          !graph.tensors[op.inputs[0]].is_float()) {
        continue;
      }
      if (!program) program.emplace(model, Device::kCpu);
      const int decomposition = CalledSubgraphs(op)[0];
      const std::optional<Operator> gelu =
          FindActivation(*program, decomposition);
      if (!gelu || gelu->code != OpCode::GELU) continue;
      ReplaceOperator(graph, op,
                      {gelu->code, op.inputs, op.outputs, gelu->attributes});
      // It is emptied, not removed, so that the others keep their numbers.
      if (--callers[decomposition] == 0) {
        model.subgraphs[decomposition] = Subgraph();
      }
    }
  }
}

}  // namespace qcast
