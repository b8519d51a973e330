// Types flow both ways. Backward, a tensor that is only moved asks for the type
// of where it goes, so that it is rounded once. Forward, each operator takes
// the types that its inputs got, and asks for another only where it must.

#include <algorithm>

#include "ir/match.h"
#include "ir/walk.h"
#include "quant/choose.h"
#include "rewrite/clamps.h"
#include "rewrite/planning/steps.h"
#include "rewrite/recipe/recipe.h"

namespace qcast::planning {
namespace {

constexpr float kHeadroom = 1.5F;

bool Covers(const UniformType& type, const Range& range) {
  return type.range().min - type.scale() <= range.min &&
         range.max <= type.range().max + type.scale();
}

// Nothing for ports that stay float.
std::optional<StorageType> PortStorage(const Context& context,
                                       const std::string& side) {
  const PlanOptions& options = context.options;
  if (!IsEntryPoint(context.model, context.subgraph)) return std::nullopt;
  if (options.io || options.keeps_io_float || options.recipe == nullptr) {
    return options.io;
  }
  const Rule* rule = options.recipe->FindForPorts(context.graph, side);
  if (rule == nullptr || !rule->treatment ||
      rule->treatment->mode != Mode::kStatic) {
    return std::nullopt;
  }
  return rule->treatment->activations;
}

class Assigner {
 public:
  Assigner(const Context& context, SubgraphPlan& plan)
      : context_(context),
        graph_(context.graph),
        plan_(plan),
        types_(graph_.tensors.size()) {}

  absl::Status Run() {
    for (auto op = graph_.operators.rbegin(); op != graph_.operators.rend();
         ++op) {
      for (const TensorId id : op->outputs) QCAST_RETURN_IF_ERROR(Ask(id));
    }
    for (TensorId id = 0; id < std::ssize(types_); ++id) {
      if (context_.uses.producer(id) == Uses::kNone) {
        QCAST_RETURN_IF_ERROR(Ask(id));
      }
    }
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      if (plan_.inputs[i]) types_[graph_.inputs[i]] = plan_.inputs[i];
    }
    for (size_t index = 0; index < graph_.operators.size(); ++index) {
      const Operator& op = graph_.operators[index];
      OperatorPlan& step = plan_.operators[index];
      if (step.precision != Precision::kInteger) continue;
      if (const OpDescription* description = FindDescription(op.code)) {
        QCAST_RETURN_IF_ERROR(
            At(Assign(op, *description, step), Describe(graph_, op)));
      }
      for (size_t i = 0; i < op.outputs.size(); ++i) {
        // A type that the kernel dictates, against the target's rules, goes no
        // further: its consumers convert it to the one that was asked for.
        if (step.outputs[i] && !Obeys(*step.outputs[i])) continue;
        types_[op.outputs[i]] = step.outputs[i];
      }
    }
    return absl::OkStatus();
  }

  // `side` is Rule::kInput or Rule::kOutput.
  absl::Status AssignPorts(const std::string& side,
                           std::vector<std::string>& warnings) const {
    const bool is_input = side == Rule::kInput;
    const std::vector<TensorId>& ids =
        is_input ? graph_.inputs : graph_.outputs;
    OperandTypes& planned = is_input ? plan_.inputs : plan_.outputs;
    for (size_t i = 0; i < ids.size(); ++i) {
      const TensorId id = ids[i];
      const std::optional<StorageType> io = context_.IsIntegerState(id)
                                                ? context_.options.activations
                                                : PortStorage(context_, side);
      if (!io) continue;
      if (const Operator* maker = Producer(graph_, context_.uses, id);
          maker != nullptr && maker->code == OpCode::DETECTION_POSTPROCESS) {
        warnings.push_back(
            absl::StrCat("output '", graph_.tensors[id].name,
                         "' stays float in spite of --io: applications read "
                         "detections as floats."));
        continue;
      }
      if (!graph_.tensors[id].is_float()) continue;
      const TensorRange& range = context_.ranges[id];
      if (const auto& inner = types_[id]; inner && !context_.is_exact[id]) {
        QCAST_ASSIGN_OR_RETURN(planned[i],
                               io->bits() == inner->storage().bits() &&
                                       (is_input || !range.is_given())
                                   ? inner->In(*io)
                                   : Choose(range.chosen, *io));
      } else if (!planned[i]) {
        warnings.push_back(absl::StrCat(
            is_input ? "input '" : "output '", graph_.tensors[id].name,
            "' stays float in spite of --io: ",
            context_.is_exact[id] ? kExactReason : context_.gap, "."));
      }
    }
    return absl::OkStatus();
  }

 private:
  bool Obeys(const UniformType& type) const {
    return context_.rules().Check(type).ok();
  }

  absl::StatusOr<UniformType> Choose(const Range& range,
                                     const StorageType& storage,
                                     double min_scale = 0) const {
    ScaleRules rules = context_.rules();
    rules.min_scale = std::max(rules.min_scale, min_scale);
    return ChooseActivationType(range, storage, rules);
  }

  // For a clamp whose kernel on the target does not rescale, as Micro's RELU6.
  bool ClampsCodes(const Operator& op) const {
    return FindDescription(op.code)->only_clamps &&
           context_.options.target.Demands(op.code, Limit::kSameScale);
  }

  // Chosen ranges are for the mode's storage. A wider one has no need to clip,
  // and can leave room for larger values than calibration saw.
  Range RangeIn(TensorId id, const StorageType& storage) const {
    const TensorRange& range = context_.ranges[id];
    if (storage.bits() <= context_.options.activations.bits() ||
        range.is_pinned || range.is_mask || graph_.tensors[id].is_constant()) {
      return range.chosen;
    }
    return {range.observed.min * kHeadroom, range.observed.max * kHeadroom};
  }

  absl::StatusOr<UniformType> OwnType(TensorId id, const StorageType& storage,
                                      double min_scale = 0) const {
    const std::optional<UniformType>& cast = context_.ranges[id].cast_type;
    if (cast && cast->storage().bits() == storage.bits() &&
        cast->scale() >= min_scale && Obeys(*cast) &&
        (storage.bits() == 8 || cast->zero_point() == 0)) {
      return cast->In(storage);
    }
    return At(Choose(RangeIn(id, storage), storage, min_scale), "tensor '",
              graph_.tensors[id].name, "'");
  }

  // The type that a tensor has or asks for, unless that is of another width.
  absl::StatusOr<UniformType> TypeIn(TensorId id,
                                     const StorageType& storage) const {
    return types_[id]->storage().bits() == storage.bits()
               ? *types_[id]
               : OwnType(id, storage);
  }

  // The type that a consumer would convert the tensor to, if it has just one.
  std::optional<UniformType> Wanted(int consumer, TensorId id) const {
    const Operator& op = graph_.operators[consumer];
    const OperatorPlan& step = plan_.operators[consumer];
    if (step.precision != Precision::kInteger) return std::nullopt;
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr) {
      return step.inputs[std::ranges::find(op.inputs, id) - op.inputs.begin()];
    }
    // Clipping before such an operator is the same as clipping after it.
    const bool selects =
        (description->scale_rule == ScaleRule::kSelects || ClampsCodes(op)) &&
        op.outputs.size() == 1;
    return selects && !description->ranks_input ? types_[op.outputs[0]]
                                                : std::nullopt;
  }

  absl::Status Ask(TensorId id) {
    const TensorRange& range = context_.ranges[id];
    if (!graph_.tensors[id].is_float() || !range.is_known()) {
      return absl::OkStatus();
    }
    const int producer = context_.uses.producer(id);
    const StorageType& storage = producer == Uses::kNone
                                     ? context_.options.activations
                                     : plan_.operators[producer].activations;
    const std::vector<int>& consumers = context_.uses.consumers(id);
    if (!range.is_pinned && !graph_.tensors[id].is_constant() &&
        !context_.uses.is_output(id) && !consumers.empty()) {
      types_[id] = Wanted(consumers[0], id);
      if (types_[id] && types_[id]->storage().bits() == storage.bits() &&
          std::ranges::all_of(consumers, [&](int op) {
            return Wanted(op, id) == types_[id];
          })) {
        return absl::OkStatus();
      }
    }
    QCAST_ASSIGN_OR_RETURN(types_[id], OwnType(id, storage));
    return absl::OkStatus();
  }

  absl::StatusOr<UniformType> SharedType(const Operator& op,
                                         const StorageType& storage) const {
    if (const std::vector<TensorId> table = InputsWithRole(op, Role::kWeights);
        !table.empty()) {
      const Tensor& values = graph_.tensors[table[0]];
      return ChooseWeightType(values.values<float>(), values.shape,
                              {.storage = storage, .rules = context_.rules()});
    }
    std::vector<UniformType> computed;
    Range constants;
    for (const TensorId id : InputsWithRole(op, Role::kData)) {
      if (graph_.tensors[id].is_constant()) {
        constants = constants.Union(context_.ranges[id].chosen);
      } else {
        QCAST_ASSIGN_OR_RETURN(const UniformType type, TypeIn(id, storage));
        computed.push_back(type);
      }
    }
    // A table has rows that the samples never asked for.
    if (computed.empty()) return Choose(constants, storage);
    const bool agree =
        std::ranges::count(computed, computed[0]) == std::ssize(computed);
    if (agree && (constants.empty() || Covers(computed[0], constants))) {
      return computed[0];
    }
    return TypeIn(op.outputs[0], storage);
  }

  // The input's type, or one of its own where the kernel cannot take that.
  absl::StatusOr<UniformType> InputType(const Operator& op,
                                        const OpDescription& description,
                                        TensorId id,
                                        const StorageType& storage) const {
    const bool is_int16 = storage.bits() == 16;
    if (is_int16 && description.int16_compares_codes) {
      return Choose(
          RangeIn(op.inputs[0], storage).Union(RangeIn(op.inputs[1], storage)),
          storage);
    }
    QCAST_ASSIGN_OR_RETURN(const UniformType type, TypeIn(id, storage));
    const Range& observed = context_.ranges[id].observed;
    if (description.needs_nonnegative_input && type.range().min < 0 &&
        storage.bits() == 8) {
      return Choose({0, std::max(context_.ranges[id].chosen.max, 0.0F)},
                    storage);
    }
    const bool divides =
        description.needs_nonzero_divisor && id == op.inputs[1];
    if (divides || (description.needs_fine_input &&
                    type.scale() >= OpDescription::kCoarseScale)) {
      return Choose(observed, storage);
    }
    return type;
  }

  absl::StatusOr<UniformType> FreeOutputType(const Operator& op,
                                             const OpDescription& description,
                                             const OperatorPlan& step) const {
    std::vector<double> scales;
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      if (step.inputs[i] && description.role(i) != Role::kBias) {
        scales.push_back(std::ranges::max(step.inputs[i]->scales()));
      }
    }
    const double floor = LeastOutputScale(description, scales);
    const UniformType& wanted = *types_[op.outputs[0]];
    // The ends of the type then stand in for the clamp that the target lacks
    // in int16. Qualcomm's compiler may drop it in int8 too.
    if (context_.options.target.Demands(op.code, Limit::kInt16PlainRelu)) {
      const Range clamp = ClampOf(op);
      if (wanted.range().max > clamp.max) {
        return Choose(RangeIn(op.outputs[0], step.activations).ClampedTo(clamp),
                      step.activations, floor);
      }
    }
    return wanted.scale() >= floor
               ? wanted
               : OwnType(op.outputs[0], step.activations, floor);
  }

  absl::Status Assign(const Operator& op, const OpDescription& description,
                      OperatorPlan& step) const {
    std::optional<UniformType> output;
    if (description.shares_scale() || ClampsCodes(op)) {
      QCAST_ASSIGN_OR_RETURN(output, SharedType(op, step.activations));
    }
    if (description.needs_symmetric_data && output->zero_point() != 0) {
      ScaleRules rules = context_.rules();
      rules.symmetric = true;
      QCAST_ASSIGN_OR_RETURN(
          output,
          ChooseActivationType(output->range(), step.activations, rules));
    }
    if (description.has_weights() && (output || description.is_recurrent()) &&
        step.treatment.weights.bits < 8) {
      step.fallback =
          "int8, as the target has no such kernel for less than 8 bits";
    }
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      const TensorId id = op.inputs[i];
      if (id == kNoTensor) continue;
      // BATCH_MATMUL alone takes a second activation as it comes.
      const bool is_data = description.role(i) == Role::kData ||
                           (op.code == OpCode::BATCH_MATMUL &&
                            !graph_.tensors[id].is_constant());
      if (output && HoldsValues(description.role(i))) {
        step.inputs[i] = output;
      } else if (is_data) {
        const bool is_narrow = description.int16_needs_int8_slopes && i == 1;
        QCAST_ASSIGN_OR_RETURN(
            step.inputs[i],
            InputType(op, description, id,
                      is_narrow ? StorageType::Int8() : step.activations));
      }
    }
    if (description.is_recurrent()) {
      QCAST_ASSIGN_OR_RETURN(step.outputs[0],
                             OwnType(op.outputs[0], step.activations));
      return PlanRecurrent(context_, op, step);
    }
    if (description.scale_rule == ScaleRule::kFixed) {
      QCAST_ASSIGN_OR_RETURN(output,
                             FixedOutputType(description, step.activations));
    } else if (description.scale_rule == ScaleRule::kFree && !output) {
      if (description.has_weights()) {
        QCAST_RETURN_IF_ERROR(PlanIntegerWeights(context_, op, step));
      }
      QCAST_ASSIGN_OR_RETURN(output, FreeOutputType(op, description, step));
    }
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      if (graph_.tensors[op.outputs[i]].is_float()) step.outputs[i] = output;
    }
    return absl::OkStatus();
  }

  const Context& context_;
  const Subgraph& graph_;
  SubgraphPlan& plan_;

  // By tensor: the type that it asks for, until its producer has given it one.
  OperandTypes types_;
};

}  // namespace

absl::Status AssignIntegerTypes(const Context& context, SubgraphPlan& plan,
                                std::vector<std::string>& warnings) {
  Assigner assigner(context, plan);
  QCAST_RETURN_IF_ERROR(assigner.Run());
  QCAST_RETURN_IF_ERROR(assigner.AssignPorts(Rule::kInput, warnings));
  return assigner.AssignPorts(Rule::kOutput, warnings);
}

}  // namespace qcast::planning
