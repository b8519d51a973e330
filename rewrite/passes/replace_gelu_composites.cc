#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "ir/control_flow.h"
#include "ir/edit.h"
#include "kernels/dispatch.h"
#include "kernels/executor.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

Operator Gelu(TensorId input, TensorId output, bool approximate) {
  return {.code = OpCode::GELU,
          .inputs = {input},
          .outputs = {output},
          .attributes = {.approximate = approximate}};
}

// Converters name the two forms of GELU in several ways, so the decomposition
// is asked instead. The forms differ by up to 5e-4.
bool ComputesGelu(const Program& program, int subgraph, bool approximate) {
  constexpr int kProbes = 64;
  constexpr float kTolerance = 2e-5F;
  const Subgraph& graph = program.model().subgraphs[subgraph];
  Subgraph twin = {.tensors = {graph.tensors[graph.inputs[0]], Tensor()}};
  Tensor& probe = twin.tensors[0];
  const int64_t size = probe.num_elements();
  if (size == 0 || !program.schedule(subgraph).obstacle.ok()) return false;
  Executor executor(program);
  for (int64_t first = 0; first < kProbes; first += size) {
    std::vector<float> values(size);
    for (int64_t i = 0; i < size; ++i) {
      values[i] = static_cast<float>((first + i) * 37 % kProbes) / 4 - 8;
    }
    probe.data = Buffer::Own(std::move(values));
    const auto expected = Evaluate(twin, Gelu(0, 1, approximate));
    const auto actual = executor.Run(subgraph, {&probe, 1});
    if (!expected.ok() || !actual.ok() || !actual->at(0).is_float() ||
        actual->at(0).shape != probe.shape ||
        !std::ranges::equal(
            expected->at(0).values<float>(), actual->at(0).values<float>(),
            [](float a, float b) { return std::abs(a - b) < kTolerance; })) {
      return false;
    }
  }
  return true;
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
      const bool is_exact = ComputesGelu(*program, decomposition, false);
      if (!is_exact && !ComputesGelu(*program, decomposition, true)) continue;
      ReplaceOperator(graph, op, Gelu(op.inputs[0], op.outputs[0], !is_exact));
      // It is emptied, not removed, so that the others keep their numbers.
      if (--callers[decomposition] == 0) {
        model.subgraphs[decomposition] = Subgraph();
      }
    }
  }
}

}  // namespace qcast
