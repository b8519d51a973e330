// A plan says, as plain data, how each operator is to compute and which type
// each of its operands gets. The passes that follow decide nothing.

#ifndef QCAST_REWRITE_PLAN_H_
#define QCAST_REWRITE_PLAN_H_

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/constant_key.h"
#include "ir/graph.h"
#include "quant/types.h"
#include "rewrite/treatment.h"
#include "targets/target.h"

namespace qcast {

class Recipe;

// By operand. Nothing for one that stays as it is.
using OperandTypes = std::vector<std::optional<UniformType>>;

struct OperatorPlan {
  Treatment treatment;  // What was asked for.
  Precision precision = Precision::kAsGiven;
  StorageType activations = StorageType::Int8();  // If it is integer.
  OperandTypes inputs;
  OperandTypes outputs;
  OperandTypes intermediates;
  std::vector<int> float16_inputs;
  // Why the operator falls short of the mode. Empty if it does not.
  std::string reason;
  // What its weights got instead of their format, and why. Empty if they got
  // it.
  std::string fallback;
  bool is_kept_float = false;  // Weights and all.
  // In 8 bits it would lose too much, whether or not it may have more.
  bool is_hazard = false;
  bool is_float_for_speed = false;  // And for no other reason.
};

struct SubgraphPlan {
  std::vector<OperatorPlan> operators;
  OperandTypes inputs;
  OperandTypes outputs;
};

struct Plan {
  std::vector<SubgraphPlan> subgraphs;
  std::vector<std::string> warnings;
};

// How much more precision an operator has than its mode gives it.
enum class Level {
  kNone,
  kInt8Weights,  // Instead of narrower ones. So it is at all higher levels.
  kInt16,        // Its activations.
  kFloatMath,    // Its weights are stored as the mode has them.
  kFloat,
};

struct PrecisionOverride {
  bool operator==(const PrecisionOverride&) const = default;

  Level level = Level::kNone;
  std::string reason;
  // In place of the format's, for weights in blocks. Zero for that.
  int block = 0;
};

// A subgraph, and a tensor in it.
using Place = std::pair<int, TensorId>;

// By the first result of each operator that has one.
using Overrides = std::map<Place, PrecisionOverride>;

// Inputs and outputs of entry points that hand each other state as it is
// stored.
struct State {
  struct Port {
    int subgraph;
    int position;

    bool operator==(const Port&) const = default;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  bool is_integer = false;  // Even where the other ports are float.
};

// The gap of a subgraph that has an operator without a kernel.
constexpr const char* kUnmeasurable =
    "it lies after an operator that qcast cannot run";

struct PlanOptions {
  PrecisionOverride OverrideAt(const Place& result) const {
    return overrides.contains(result) ? overrides.at(result)
                                      : PrecisionOverride();
  }
  // Whether any weights may get less than 8 bits.
  bool is_narrow() const { return weights.bits < 8; }
  bool integer_only() const { return strict || !target.Has(Form::kFloat); }

  Mode mode = Mode::kStatic;
  WeightFormat weights;
  StorageType activations = StorageType::Int8();
  // Of the entry points' float inputs and outputs. Nothing to keep them float.
  std::optional<StorageType> io;
  // It decides for each operator, so `mode`, `weights` and `activations` only
  // sum it up, and for the interface unless `io` is set. May be null.
  std::shared_ptr<const Recipe> recipe;
  bool keeps_io_float = false;  // Whatever the recipe says.
  // Whether scales below 8 bits are searched for the least error, and what is
  // known of how much the errors of a matrix's columns count.
  bool searches_scales = true;
  std::map<ConstantKey, std::vector<float>> importance;
  int threads = 0;
  // Regular expressions for a whole operator type or a part of an output's
  // name. Each is a valid Pattern.
  std::vector<std::string> keep_float;
  // Integer operators only, even where float would be more accurate.
  bool strict = false;
  // By subgraph: why some of its tensors may have no range.
  std::vector<std::string> gaps;
  Target target = DefaultTarget();
  std::vector<State> states;
  Overrides overrides;
  std::optional<int64_t> max_ram;  // For TFLite Micro's arena, in bytes.
  // The results of the operators that must be int8 for that.
  std::set<Place> kept_int8;
};

}  // namespace qcast

#endif  // QCAST_REWRITE_PLAN_H_
