#include "rewrite/planner.h"

#include <algorithm>

#include "base/list_some.h"
#include "base/pattern.h"
#include "ir/control_flow.h"
#include "ir/match.h"
#include "ir/walk.h"
#include "rewrite/planning/steps.h"
#include "rewrite/recipe/recipe.h"
#include "targets/timing.h"

namespace qcast {
namespace {

using planning::Context;

// The patterns of --keep-float, and those that have matched nothing so far.
struct KeepFloat {
  // By any type and output name that the operator has had.
  bool Matches(const Subgraph& graph, const Operator& op) {
    Operator named;
    InheritNames(graph, op, named);
    bool matches = false;
    for (const Pattern& pattern : patterns) {
      const auto has = [&](const auto& texts, Pattern::Extent extent) {
        return std::ranges::any_of(texts, [&](const std::string& text) {
          return pattern.Match(text, extent).has_value();
        });
      };
      if (has(named.former_types, Pattern::Extent::kWhole) ||
          has(named.former_names, Pattern::Extent::kAnywhere)) {
        std::erase(unused, pattern.text());
        matches = true;
      }
    }
    return matches;
  }

  std::vector<Pattern> patterns;
  std::vector<std::string> unused;
};

// An integer lookup needs a table of its own, in int8 and with one scale.
bool IsBetterHybrid(const Context& context, const Operator& op,
                    const OperatorPlan& step) {
  if (op.code != OpCode::EMBEDDING_LOOKUP) return false;
  const ConstantKey table(context.graph.tensors[op.inputs[1]]);
  const auto is_tied = [&](const Subgraph& graph) {
    return std::ranges::any_of(graph.operators, [&](const Operator& other) {
      return other.code == OpCode::FULLY_CONNECTED &&
             ConstantKey(graph.tensors[other.inputs[1]]) == table;
    });
  };
  return step.treatment.weights.bits < 8 ||
         std::ranges::any_of(context.model.subgraphs, is_tied);
}

// Sets each operator's precision to kInteger, or gives the reason why not.
void ChooseIntegerOperators(const Context& context, SubgraphPlan& plan,
                            std::vector<std::string>& warnings) {
  const Subgraph& graph = context.graph;
  const Target& target = context.options.target;
  const std::vector<planning::Hazard> hazards = planning::FindHazards(context);
  for (size_t index = 0; index < graph.operators.size(); ++index) {
    const Operator& op = graph.operators[index];
    OperatorPlan& step = plan.operators[index];
    if (!step.reason.empty() || !TouchesFloat(graph, op) || IsControlFlow(op) ||
        IsVariableAccess(op)) {
      continue;
    }
    const PrecisionOverride raise = context.OverrideOf(op);
    // Precision is no reason to leave an accelerator.
    const bool is_widened =
        raise.level == Level::kInt16 &&
        (target.Allows(op.code, Form::kInt16) ||
         !target.Allows(op.code, Form::kInt8)) &&
        planning::IntegerObstacle(context, op, StorageType::Int16()).empty();
    if (is_widened) step.activations = StorageType::Int16();
    step.reason = planning::IntegerObstacle(context, op, step.activations);
    const planning::Hazard& hazard = hazards[index];
    step.is_hazard = !hazard.reason.empty();
    if (!step.reason.empty()) continue;
    const bool has_float = target.Allows(op.code, Form::kFloat);
    const bool has_recipe = context.options.recipe != nullptr;
    const bool may_be_float = has_float && !context.options.strict &&
                              !has_recipe && !context.IsKeptInt8(op);
    if (may_be_float) {
      step.reason = hazard.reason;
      step.is_kept_float = hazard.needs_float_weights;
    }
    if (may_be_float && target.Allows(op.code, Form::kHybrid) &&
        IsBetterHybrid(context, op, step)) {
      step.reason = "its table is tied or narrow, and is read as it is stored";
    }
    if (step.reason.empty() && raise.level == Level::kFloatMath) {
      step.reason = raise.reason;
    }
    if (step.reason.empty() && may_be_float && step.activations.bits() == 8 &&
        IsSlowInInt8(graph, op, target)) {
      step.reason = "the delegate declines it in int8, and float is faster";
      step.is_float_for_speed = true;
    }
    if (step.reason.empty()) step.precision = Precision::kInteger;
    if (!hazard.warning.empty()) warnings.push_back(hazard.warning);
    if (!may_be_float && hazard.is_source) {
      warnings.push_back(absl::StrCat(
          Describe(graph, op), " may be inaccurate ",
          is_widened ? "even in int16: " : "in integers: ", hazard.reason,
          has_recipe               ? ". The recipe asks for that."
          : context.IsKeptInt8(op) ? ". --max-ram leaves no room for more."
          : has_float              ? ". Without --strict it stays float."
                      : ". The target has no float kernel for it."));
    }
  }
}

// A call hands weights on, so it keeps them float if its subgraph does.
bool KeepsWeightsFloat(const Plan& plan, const Operator& op,
                       const OperatorPlan& step) {
  return step.is_kept_float ||
         std::ranges::any_of(CalledSubgraphs(op), [&](int callee) {
           return std::ranges::any_of(plan.subgraphs[callee].operators,
                                      &OperatorPlan::is_kept_float);
         });
}

bool HasFewWeights(const Subgraph& graph, const Operator& op,
                   const Treatment& treatment) {
  const OpDescription* description = FindDescription(op.code);
  return description != nullptr && description->is_layer() &&
         std::ranges::any_of(InputsWithRole(op, Role::kWeights),
                             [&](TensorId id) {
                               return graph.tensors[id].num_elements() <
                                      treatment.min_weight_elements;
                             });
}

// What the options, or else the recipe, ask for the operator.
OperatorPlan StartStep(const Context& context, const Operator& op,
                       KeepFloat& keep_float) {
  const PlanOptions& options = context.options;
  const Subgraph& graph = context.graph;
  OperatorPlan step = {
      .treatment = {options.mode, options.activations, options.weights},
      .inputs = OperandTypes(op.inputs.size()),
      .outputs = OperandTypes(op.outputs.size())};
  const auto keep = [&](const std::string& reason) {
    if (!std::exchange(step.is_kept_float, true)) step.reason = reason;
  };
  if (keep_float.Matches(graph, op) && TouchesFloat(graph, op)) {
    keep("--keep-float");
  }
  if (const PrecisionOverride raise = context.OverrideOf(op);
      raise.level == Level::kFloat) {
    keep(raise.reason);
  }
  if (planning::TouchesExact(context, op)) {
    keep(options.mode == Mode::kStatic ? planning::kExactReason : "");
  }
  // In static mode that is a hazard, which --strict overrules.
  if (options.mode != Mode::kStatic && options.recipe == nullptr &&
      !InputsWithRole(op, Role::kWeights).empty() &&
      AnyMarked(op.outputs, context.is_front)) {
    keep(planning::kFrontEndReason);
  }
  if (options.recipe != nullptr && TouchesFloat(graph, op)) {
    const Rule* rule = options.recipe->Find(graph, op);
    if (rule == nullptr || !rule->treatment ||
        HasFewWeights(graph, op, *rule->treatment)) {
      // Outside static mode, only operators with weights could be other.
      const bool could_change = options.mode == Mode::kStatic ||
                                !InputsWithRole(op, Role::kWeights).empty();
      keep(could_change ? "the recipe" : "");
    } else {
      step.treatment = *rule->treatment;
      if (step.reason.empty() && options.mode == Mode::kStatic &&
          step.treatment.mode != Mode::kStatic) {
        step.reason = "the recipe";
      }
    }
  }
  step.activations =
      step.treatment.activations.bits() == 16 && !context.IsKeptInt8(op)
          ? StorageType::Int16()
          : StorageType::Int8();
  return step;
}

absl::Status CheckAllInteger(const Model& model, const Plan& plan,
                             const PlanOptions& options) {
  std::vector<std::string> refused;
  for (size_t subgraph = 0; subgraph < plan.subgraphs.size(); ++subgraph) {
    const Subgraph& graph = model.subgraphs[subgraph];
    for (size_t index = 0; index < graph.operators.size(); ++index) {
      const OperatorPlan& step = plan.subgraphs[subgraph].operators[index];
      if (step.reason.empty() || step.is_kept_float) continue;
      refused.push_back(absl::StrCat(Describe(graph, graph.operators[index]),
                                     " (", step.reason, ")"));
    }
  }
  QCAST_REQUIRE(
      refused.empty() || options.strict, "the target '", options.target.name,
      "' has no float operators, and these cannot be integer: ",
      ListSome(refused),
      ". Replace them in the source model, or choose another --target.");
  QCAST_REQUIRE(
      refused.empty(),
      "--strict, but these operators cannot be integer: ", ListSome(refused),
      ". Leave out --strict, or allow them with --keep-float.");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const Model& model,
                              std::vector<GraphRanges> ranges,
                              const PlanOptions& options) {
  if (options.mode == Mode::kStatic) {
    planning::ShareStateRanges(model, options.states, ranges);
  }
  KeepFloat keep_float = {.unused = options.keep_float};
  for (const std::string& text : options.keep_float) {
    keep_float.patterns.push_back(*Pattern::Compile(text));
  }
  Plan plan;
  planning::KnownTypes known_types;
  std::vector<Context> contexts;
  for (size_t subgraph = 0; subgraph < model.subgraphs.size(); ++subgraph) {
    const Subgraph& graph = model.subgraphs[subgraph];
    const bool has_gap =
        subgraph < options.gaps.size() && !options.gaps[subgraph].empty();
    contexts.push_back(
        {model, static_cast<int>(subgraph), graph, Uses(graph),
         ranges[subgraph], options,
         has_gap ? options.gaps[subgraph] : "no sample reached it", known_types,
         planning::FindExact(graph), planning::FindFrontEnd(graph)});
    SubgraphPlan& steps = plan.subgraphs.emplace_back();
    steps.inputs.resize(graph.inputs.size());
    steps.outputs.resize(graph.outputs.size());
    for (const Operator& op : graph.operators) {
      steps.operators.push_back(StartStep(contexts.back(), op, keep_float));
    }
  }

  if (options.mode == Mode::kStatic) {
    for (size_t i = 0; i < contexts.size(); ++i) {
      ChooseIntegerOperators(contexts[i], plan.subgraphs[i], plan.warnings);
    }
    QCAST_RETURN_IF_ERROR(planning::PlanBoundaries(contexts, plan));
    // A fallback takes what stays float, and the verify step warns of it.
    if (options.strict ||
        (options.integer_only() && options.target.fallback == nullptr)) {
      QCAST_RETURN_IF_ERROR(CheckAllInteger(model, plan, options));
    }
  }

  for (int subgraph = 0; subgraph < std::ssize(contexts); ++subgraph) {
    const Context& context = contexts[subgraph];
    SubgraphPlan& steps = plan.subgraphs[subgraph];
    if (options.mode == Mode::kStatic) {
      QCAST_RETURN_IF_ERROR(
          planning::AssignIntegerTypes(context, steps, plan.warnings));
    }
    for (size_t index = 0; index < steps.operators.size(); ++index) {
      const Operator& op = context.graph.operators[index];
      OperatorPlan& step = steps.operators[index];
      if (step.precision == Precision::kInteger ||
          KeepsWeightsFloat(plan, op, step)) {
        continue;
      }
      QCAST_RETURN_IF_ERROR(At(planning::PlanStoredWeights(context, op, step),
                               Describe(context.graph, op)));
    }
  }
  QCAST_RETURN_IF_ERROR(planning::ShareStateTypes(options, plan));
  for (const std::string& pattern : keep_float.unused) {
    plan.warnings.push_back(
        absl::StrCat("--keep-float '", pattern,
                     "' matches no operator. `quantize inspect` lists them."));
  }
  return plan;
}

}  // namespace qcast
