#include "improve/precision/ram_budget.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "ir/edit.h"
#include "ir/match.h"
#include "rewrite/planner.h"
#include "targets/arena.h"
#include "targets/cost.h"

namespace qcast {
namespace {

// The results of the operators that are not int8, the most pressing first.
std::vector<Place> WideOperators(const Planned& planned) {
  std::multimap<int64_t, Place, std::greater<>> by_live_bytes;
  for (int subgraph = 0; subgraph < std::ssize(planned.plan.subgraphs);
       ++subgraph) {
    const Subgraph& graph = planned.model.subgraphs[subgraph];
    const std::vector<int64_t> live = LiveBytes(graph);
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const Operator& op = graph.operators[index];
      const OperatorPlan& step =
          planned.plan.subgraphs[subgraph].operators[index];
      if (!op.outputs.empty() && TouchesFloat(graph, op) &&
          (step.precision != Precision::kInteger ||
           step.activations.bits() > 8)) {
        by_live_bytes.emplace(live[index], Place(subgraph, op.outputs[0]));
      }
    }
  }
  const auto places = by_live_bytes | std::views::values;
  return {places.begin(), places.end()};
}

}  // namespace

bool FitsRam(Model model, const PlanOptions& options) {
  if (!options.max_ram) return true;
  for (Subgraph& graph : model.subgraphs) DropUnusedTensors(graph);
  return PredictArena(model).needed <= *options.max_ram;
}

absl::StatusOr<Planned> WithinRam(Planned planned,
                                  const std::vector<GraphRanges>& ranges,
                                  PlanOptions options) {
  if (options.mode != Mode::kStatic) return planned;
  const std::vector<Place> wide = WideOperators(planned);
  const auto plan_with = [&](int64_t count) -> absl::StatusOr<bool> {
    options.kept_int8 = {wide.begin(), wide.begin() + count};
    QCAST_ASSIGN_OR_RETURN(planned.plan,
                           MakePlan(planned.model, ranges, options));
    QCAST_ASSIGN_OR_RETURN(Model model, CarryOut(planned));
    return FitsRam(std::move(model), options);
  };
  // A bisection, which first tries none.
  int64_t too_few = -1;
  int64_t enough = std::ssize(wide);
  for (int64_t count = 0; enough - too_few > 1;
       count = (too_few + enough) / 2) {
    QCAST_ASSIGN_OR_RETURN(const bool fits, plan_with(count));
    (fits ? enough : too_few) = count;
  }
  if (enough == 0) return planned;
  QCAST_RETURN_IF_ERROR(plan_with(enough).status());
  planned.plan.warnings.push_back(
      absl::StrCat("--max-ram keeps ", enough,
                   " operators in int8 that would have had more precision."));
  return planned;
}

}  // namespace qcast
