// A plan says, as plain data, how each operator is to compute and which type
// each of its operands gets. The passes that follow decide nothing.

#ifndef QCAST_REWRITE_PLAN_H_
#define QCAST_REWRITE_PLAN_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/graph.h"
#include "quant/types.h"
#include "rewrite/target/target.h"

namespace qcast {

enum class Mode {
  kStatic,      // Integer weights and activations.
  kDynamic,     // Integer weights; activations are quantized on each call.
  kWeightOnly,  // Integer weights in the file, float arithmetic.
  kFloat16,     // Half-precision weights in the file, float arithmetic.
};

enum class Granularity { kAxis, kTensor };

// By operand. Nothing for one that stays as it is.
using OperandTypes = std::vector<std::optional<UniformType>>;

struct OperatorPlan {
  Precision precision = Precision::kAsGiven;
  StorageType activations = StorageType::Int8();  // If it is integer.
  OperandTypes inputs;
  OperandTypes outputs;
  OperandTypes intermediates;
  std::vector<int> float16_inputs;
  // Why the operator falls short of the mode. Empty if it does not.
  std::string reason;
  bool is_kept_float = false;  // Weights and all.
  // In 8 bits it would lose too much, whether or not it may have more.
  bool is_hazard = false;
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
  kInt16,      // Its activations.
  kFloatMath,  // Its weights are stored as the mode has them.
  kFloat,
};

struct Raise {
  bool operator==(const Raise&) const = default;

  Level level = Level::kNone;
  std::string reason;
};

// A subgraph, and a tensor in it.
using Place = std::pair<int, TensorId>;

struct PlanOptions {
  Raise RaiseAt(const Place& result) const {
    return raises.contains(result) ? raises.at(result) : Raise();
  }
  bool integer_only() const { return strict || !target.Has(Form::kFloat); }

  Mode mode = Mode::kStatic;
  Granularity granularity = Granularity::kAxis;
  StorageType activations = StorageType::Int8();
  // Of the entry points' float inputs and outputs. Nothing to keep them float.
  std::optional<StorageType> io;
  // Regular expressions for a whole operator type or a part of an output's
  // name. Each has passed CheckPattern.
  std::vector<std::string> keep_float;
  // Integer operators only, even where float would be more accurate.
  bool strict = false;
  // By subgraph: why some of its tensors may have no range.
  std::vector<std::string> gaps;
  Target target = DefaultTarget();
  // By the operator's first result.
  std::map<Place, Raise> raises;
};

}  // namespace qcast

#endif  // QCAST_REWRITE_PLAN_H_
