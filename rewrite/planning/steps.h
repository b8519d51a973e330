// The planner's steps, each in the file that its comment names.

#ifndef QCAST_REWRITE_PLANNING_STEPS_H_
#define QCAST_REWRITE_PLANNING_STEPS_H_

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "ir/edit.h"
#include "ir/op_description.h"
#include "rewrite/plan.h"
#include "rewrite/ranges.h"

namespace qcast::planning {

// The types that have been chosen for stored weights, which operators in
// several subgraphs may share.
using KnownTypes =
    std::map<ConstantKey, std::vector<std::pair<WeightFormat, UniformType>>>;

// All that the steps know of one subgraph.
struct Context {
  const ScaleRules& rules() const { return options.target.scales; }

  PrecisionOverride OverrideOf(const Operator& op) const {
    if (op.outputs.empty()) return {};
    PrecisionOverride raise = options.OverrideAt({subgraph, op.outputs[0]});
    if (IsKeptInt8(op))
      raise.level = std::min(raise.level, Level::kInt8Weights);
    return raise;
  }

  bool IsKeptInt8(const Operator& op) const {
    return !op.outputs.empty() &&
           options.kept_int8.contains({subgraph, op.outputs[0]});
  }

  bool IsIntegerState(TensorId id) const;

  const Model& model;
  int subgraph;
  const Subgraph& graph;
  Uses uses;
  const GraphRanges& ranges;
  const PlanOptions& options;
  std::string gap;  // The reason to give for a tensor that has no range.
  KnownTypes& known_types;
  std::vector<bool> is_exact;  // By tensor. See FindExact.
  std::vector<bool> is_front;  // By tensor. See FindFrontEnd.
};

// integer_obstacles.cc: why the operator cannot be integer in that storage.
// Empty if it can.
std::string IntegerObstacle(const Context& context, const Operator& op,
                            const StorageType& storage);

// hazards.cc: where integers would run, but lose too much.
struct Hazard {
  std::string reason;  // Empty for none.
  // False for an operator that only stays float with its neighbour.
  bool is_source = false;
  bool needs_float_weights = false;
  // For a loss that float would not prevent.
  std::string warning;
};

std::vector<Hazard> FindHazards(const Context& context);  // By operator.

// By tensor, whether it holds ids or positions on their way to a
// CAST, SIN or COS. No range holds those that samples did not show, and a step
// that is off picks another row or another phase.
std::vector<bool> FindExact(const Subgraph& graph);
constexpr const char* kExactReason =
    "ids and positions must be neither rounded nor clipped";
// Whether an operator would round or clip exact values.
bool TouchesExact(const Context& context, const Operator& op);

// front_end.cc: by tensor, whether it is a signal on its way to a spectrum, or
// to the logarithm of one. That spans 80 dB or more, and a quiet band would be
// lost in what rounding a loud one adds, even in the weights.
std::vector<bool> FindFrontEnd(const Subgraph& graph);
constexpr const char* kFrontEndReason =
    "a front end must be precise up to its logarithm";

// boundaries.cc: one type for all uses of a variable, and for both sides of a
// call.
absl::Status PlanBoundaries(const std::vector<Context>& contexts, Plan& plan);

// One range for the ports of each state, and then one type.
void ShareStateRanges(const Model& model, const std::vector<State>& states,
                      std::vector<GraphRanges>& ranges);
absl::Status ShareStateTypes(const PlanOptions& options, Plan& plan);

// integer_types.cc: the types of every integer operator's operands, and of the
// subgraph's inputs and outputs where the options ask for integers there.
absl::Status AssignIntegerTypes(const Context& context, SubgraphPlan& plan,
                                std::vector<std::string>& warnings);

// formats.cc: the format of weights whose channels lie along `axis`, for a step
// that has its precision. It may make a hybrid step weight-only.
WeightFormat FitFormat(const Context& context, const Operator& op,
                       const Tensor& weights, int axis, OperatorPlan& step);

// weights.cc: the weights and the bias of an integer operator whose data has
// its type, and the constants of an operator that computes in float.
absl::Status PlanIntegerWeights(const Context& context, const Operator& op,
                                OperatorPlan& step);
absl::Status PlanStoredWeights(const Context& context, const Operator& op,
                               OperatorPlan& step);

// recurrent.cc: LSTM and SVDF. The input and the output have their types.
std::string RecurrentObstacle(const Context& context, const Operator& op);
absl::Status PlanRecurrent(const Context& context, const Operator& op,
                           OperatorPlan& step);

}  // namespace qcast::planning

#endif  // QCAST_REWRITE_PLANNING_STEPS_H_
