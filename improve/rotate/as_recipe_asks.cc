// ai-edge-quantizer's Hadamard rotations: each layer rotates its own input, and
// each lookup rotates its result back.

#include <map>

#include "improve/algorithm.h"
#include "improve/rotate/rotation.h"
#include "ir/match.h"
#include "rewrite/recipe/recipe.h"

namespace qcast {
namespace {

// The float matrix of a larger block would cost much of what the weights save.
constexpr int kLargestRecipeBlock = 256;

}  // namespace

absl::Status RotateAsRecipeAsks(const ImproveContext& /*context*/,
                                Candidate& candidate, AccuracyLog& /*log*/) {
  const Recipe* recipe = candidate.options.recipe.get();
  if (recipe == nullptr || candidate.options.mode == Mode::kStatic)
    return absl::OkStatus();
  std::map<std::pair<ConstantKey, int>, Buffer> made;
  for (int subgraph = 0; subgraph < std::ssize(candidate.model.subgraphs);
       ++subgraph) {
    Subgraph& graph = candidate.model.subgraphs[subgraph];
    std::map<std::pair<TensorId, int>, TensorId> rotated;  // Layers share it.
    std::vector<Operator> operators;
    const auto append = [&](const std::vector<Operator>& more) {
      std::ranges::copy(more, std::back_inserter(operators));
    };
    for (Operator op : std::vector(graph.operators)) {
      const bool is_lookup = op.code == OpCode::EMBEDDING_LOOKUP &&
                             IsFloatConstant(graph, op.inputs[1]) &&
                             graph.tensors[op.inputs[1]].rank() == 2;
      const Rule* rule = is_lookup || IsDenseLayer(graph, op)
                             ? recipe->Find(graph, op)
                             : nullptr;
      if (rule == nullptr || !rule->algorithm.ends_with("HADAMARD_ROTATION")) {
        append({op});
        continue;
      }
      Tensor weights = graph.tensors[op.inputs[1]];
      const TensorId id = is_lookup ? op.outputs[0] : op.inputs[0];
      const Rotation rotation(
          weights.shape[1],
          std::min(rule->max_hadamard_size, kLargestRecipeBlock));
      if (rotation.block() == 1 || weights.grid ||
          !CanRotate(graph.tensors[id]) ||
          weights.num_elements() < rule->treatment->min_weight_elements) {
        append({op});
        continue;
      }
      Buffer& data = made[{ConstantKey(weights), rotation.block()}];
      if (!data.has_value())
        data = rotation.ForInput(weights, {}, candidate.options.threads).data;
      weights.data = data;
      op.inputs[1] = AddTensor(graph, std::move(weights));
      const auto [place, is_new] =
          rotated.try_emplace({is_lookup ? -1 - id : id, rotation.block()});
      if (is_new)
        place->second =
            AddTensor(graph, ActivationLike(graph.tensors[id], "/rotated"));
      if (is_lookup) {
        op.former_names.push_back(graph.tensors[id].name);
        op.outputs[0] = place->second;
        append({op});
        append(rotation.Operators(subgraph, place->second, id, /*inverts=*/true,
                                  candidate));
      } else {
        if (is_new)
          append(rotation.Operators(subgraph, id, place->second,
                                    /*inverts=*/false, candidate));
        op.inputs[0] = place->second;
        append({op});
      }
    }
    graph.operators = std::move(operators);
    candidate.ranges[subgraph].resize(graph.tensors.size());
  }
  return absl::OkStatus();
}

}  // namespace qcast
