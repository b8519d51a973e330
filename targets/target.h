// What a runtime or a chip can run, as plain data. profile.h reads it from
// JSON, and obstacles.h holds a model against it.

#ifndef QCAST_TARGETS_TARGET_H_
#define QCAST_TARGETS_TARGET_H_

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "ir/graph.h"
#include "quant/choose.h"
#include "targets/runtime.h"

namespace qcast {

// The types that an operator computes with.
enum class Form {
  kFloat,
  kInt8,
  kInt16,
  kUInt8,
  kPlain,       // Integers and booleans that are not quantized.
  kHybrid,      // Float data and integer weights.
  kWeightOnly,  // Float, with integer constants behind DEQUANTIZE.
  kFloat16,     // The same with float16 constants.
  kInt4,        // Beside another form: weights of less than 8 bits.
};
constexpr int kForms = static_cast<int>(Form::kInt4) + 1;

// As a profile spells it.
const char* ToString(Form form);

// That of activations in this storage.
Form FormOf(const StorageType& storage);

// What a kernel may demand beyond its form. limits.cc checks each.
enum class Limit {
  kStaticShapes,
  kConstantParameters,
  kSameScale,
  kSameWidth,
  kInt64Bias,
  kInt16ConstantWeights,
  kPlainInt4,
  kPlainLstm,
  kPlainSlice,
  kNoPadding,
  kSpatialSteps,
  kLastAxisOnly,
  kImageReduction,
  kEvenUpsampling,
  kPowerOfTwoResize,
  kMaxInputs,
  kMaxStride,
  kMaxPaddedStride,
  kMaxFilter,
  kMaxPaddedFilter,
  kMaxDepth,
  kMaxRows,
  kMaxReducedSize,
  kMaxResizeFactor,
  kMaxWeightSum,
};

struct OperatorRule {
  std::set<Form> forms;
  bool per_axis = true;
  int max_version = std::numeric_limits<int>::max();
  std::map<Limit, int64_t> limits;  // One for a limit that has no number.
};

// The nanoseconds that a kernel takes: for a call, for each value that it
// reads, for each that it writes, for each multiply-accumulate, and for each
// weight.
struct Timing {
  double call = 0;
  double read = 0;
  double write = 0;
  double mac = 0;
  double window = 0;  // More for each of a CONV_2D that is not 1x1.
  double weight = 0;
  int tile = 1;  // It works on so many channels at a time, used or not.
  bool is_declined = false;  // The delegate leaves it to the runtime's kernel.
};
using Timings = std::map<Form, Timing>;

struct Target {
  // Whether qcast can write the operator in that form, and the target itself,
  // without its fallback, then runs it.
  bool Allows(OpCode code, Form form) const;

  // Whether it does so with a scale for each channel of the weights.
  bool AllowsPerAxis(OpCode code, Form form) const;

  // Whether any operator but a cast has that form.
  bool Has(Form form) const;

  // The fallback, if there is one and the target does not allow that form.
  const Target& Host(OpCode code, Form form) const;

  // Whether the target or its fallback allows that form.
  bool Runs(OpCode code, Form form) const {
    return Host(code, form).Allows(code, form);
  }

  // Whether the target or its fallback sets the limit on that operator.
  bool Demands(OpCode code, Limit limit) const;

  // Whether it plans its memory from the shapes that the file declares.
  bool NeedsFixedShapes() const;

  // Null for an operator that the target lacks.
  const OperatorRule* Find(OpCode code) const;

  std::string name;
  Runtime runtime = Runtime::kLiteRt;
  std::optional<StorageType> io;  // The default; nothing for float.
  ScaleRules scales;
  std::map<OpCode, OperatorRule> operators;
  std::optional<OperatorRule> other_operators;
  std::set<std::string> custom_operators;
  std::map<OpCode, Timings> times;  // Empty if nobody has measured them.
  Timings other_times;
  // Its delegate makes one table of any element-wise operators that lead from
  // one 8-bit tensor to another.
  bool fuses_tables = false;
  // The processor that runs what the target does not, or null.
  std::shared_ptr<const Target> fallback;
};

// `litert`.
const Target& DefaultTarget();

}  // namespace qcast

#endif  // QCAST_TARGETS_TARGET_H_
