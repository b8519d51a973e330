// All that qcast knows of each operator, apart from its kernels. Every other
// folder reads it from here. The descriptions are in op_table.cc.

#ifndef QCAST_IR_OP_DESCRIPTION_H_
#define QCAST_IR_OP_DESCRIPTION_H_

#include <optional>
#include <span>
#include <vector>

#include "ir/node.h"
#include "ir/shape_rules.h"
#include "quant/range.h"

namespace qcast {

// What an input is to its operator.
enum class Role {
  kData,       // Quantized like an activation, even if it is a constant.
  kWeights,    // Symmetric; per axis where the operator allows it.
  kBias,       // 32 bits, at the product of the data's and the weights' scale.
  kState,      // A variable tensor that the operator updates.
  kParameter,  // Its values decide the shape of the output.
  kIndices,    // Exact values, such as those that pick among the data.
};

// Whether such an input holds real values, which quantization replaces.
inline bool HoldsValues(Role role) {
  return role != Role::kParameter && role != Role::kIndices;
}

// How the integer form ties the output's scale to the inputs'.
enum class ScaleRule {
  kNoIntegerForm,
  kFree,      // Any, above the operator's floor.
  kFixed,     // The kernel dictates it.
  kSelects,   // One for all data. Each output value is some input value.
  kAverages,  // One for all data. Output values mix input values.
  kNoOutput,  // The output is not quantized: an index, a truth, a shape.
  kLstm,
  kSvdf,
};

// The least output scale that every kernel takes. A finer one would gain
// nothing, since the inputs' own steps are then over a hundred times as large.
enum class ScaleFloor {
  kNone,
  kLargestInput,
  kProduct,  // Of the two operands' scales.
  kSquare,   // Of the larger input scale.
};

// What dynamic-range quantization does with the weights.
enum class HybridForm {
  kNone,
  kPerRow,     // A hybrid kernel quantizes each row of the input.
  kPerSample,  // A hybrid kernel quantizes each batch item.
  kLookup,     // The kernel dequantizes only the rows that it takes.
};

// The lowest operator version of each form; zero if there is no such form.
struct Versions {
  int int8 = 0;
  int int16 = 0;
  int hybrid = 0;
  int hybrid_per_axis = 0;
  // With weights that narrow, beside one of the forms above.
  int int4 = 0;
  int int2 = 0;
  int int4_with_int16 = 0;  // Zero if it is that of int4.
};

struct FixedOutput {
  double int8_scale = 0;
  int int8_zero_point = 0;
};

// The element types that the data may have when it is not quantized.
enum class DataTypes {
  kFloat,      // All data and outputs are float32.
  kAny,        // Data and the first output share any one type.
  kOwnOutput,  // Data share any one type; the output has its own.
};

struct OpDescription {
  static constexpr float kCoarseScale = 0.5F;

  Role role(int input) const {
    return input < std::ssize(inputs) ? inputs[input] : inputs.back();
  }
  // The first input with that role, or -1.
  int IndexOf(Role role) const;
  bool has_weights() const { return IndexOf(Role::kWeights) >= 0; }
  // A convolution or a FULLY_CONNECTED.
  bool is_layer() const { return has_weights() && fuses_activation; }
  bool is_recurrent() const {
    return scale_rule == ScaleRule::kLstm || scale_rule == ScaleRule::kSvdf;
  }
  bool shares_scale() const {
    return scale_rule == ScaleRule::kSelects ||
           scale_rule == ScaleRule::kAverages;
  }

  OpCode code;
  std::vector<Role> inputs = {Role::kData};
  int optional_inputs = 0;  // At the end of the list.
  bool variadic = false;    // The last role repeats.
  DataTypes data_types = DataTypes::kFloat;
  shape_rules::Result (*shape_rule)(const Node&) = shape_rules::SameAsInput;

  ScaleRule scale_rule = ScaleRule::kNoIntegerForm;
  ScaleFloor scale_floor = ScaleFloor::kNone;
  FixedOutput fixed_output;
  Versions versions;

  // The weights' output channels. BATCH_MATMUL's depend on an option, so use
  // WeightAxis.
  int weight_axis = 0;
  bool per_axis_when_integer = true;
  HybridForm hybrid = HybridForm::kNone;
  // Its hybrid kernel reads a matrix in blocks, of at least so many bits.
  int least_block_bits = 0;
  // Its int16 kernel misreads weights of under 8 bits.
  bool int16_needs_wide_weights = false;
  // Its int16 kernel has only 64-bit sums, and no option for their width.
  bool int16_needs_wide_bias = false;
  // Its int16 kernel reads the second input as int8, whatever its type.
  bool int16_needs_int8_slopes = false;
  // Its int16 kernel ignores the scales, so its inputs must share one.
  bool int16_compares_codes = false;
  // Its integer kernel takes the code 0 for zero.
  bool needs_symmetric_data = false;
  // Its integer kernels crash or refuse without a bias.
  bool needs_bias = false;
  bool fuses_activation = false;
  // Its data may be complex64.
  bool takes_complex = false;
  // LiteRT draws new results at every call, so they are no constants.
  bool is_random = false;
  // It only gives its first input another shape.
  bool keeps_order = false;
  // Multiplying all its data by c > 0 multiplies its output by c.
  bool is_homogeneous = false;

  // Outside this range a change of the input does not show in an int8 output.
  Range responsive_range = Range::All();
  // It does no more than clamp its input to that range.
  bool only_clamps = false;
  // The integer kernel fails on an input below zero.
  bool needs_nonnegative_input = false;
  // The integer kernel is wrong at input scales of one or more, so they are
  // kept below kCoarseScale.
  bool needs_fine_input = false;
  // The integer kernel stops at a second input whose code stands for zero.
  bool needs_nonzero_divisor = false;
  // Its output swings between neighbouring input codes, so it is worth keeping
  // in float, together with the arithmetic around it.
  bool is_fragile = false;
  // It ranks its input, so the largest values matter most.
  bool ranks_input = false;
};

std::span<const OpDescription> AllDescriptions();

// Null for an operator that qcast does not know.
const OpDescription* FindDescription(OpCode code);

// The inputs that have a role, in order. None for an unknown operator.
std::vector<TensorId> InputsWithRole(const Operator& op, Role role);

// The axis of the weights along which the output's channels lie.
int WeightAxis(const Operator& op, int weights_rank);

// Whether the operator has the inputs that its description asks for.
absl::Status CheckOperands(const OpDescription& description,
                           const Operator& op);

// Checks a node and gives its outputs their shapes.
absl::Status InferShapes(const OpDescription& description, const Node& node);

// The quantized type that a ScaleRule::kFixed operator writes.
absl::StatusOr<UniformType> FixedOutputType(const OpDescription& description,
                                            const StorageType& storage);

// The floor for operands with these scales (the largest of each, if per axis).
double LeastOutputScale(const OpDescription& description,
                        std::span<const double> operand_scales);

}  // namespace qcast

#endif  // QCAST_IR_OP_DESCRIPTION_H_
