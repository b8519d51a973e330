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
  kInt32Bias,
  kNarrowBias,
  kInt16PlainRelu,
  kNoActivation,
  kNoVariables,
  kNoBlocks,
  kNumbersOnly,
  kNoInt64,
  kKnownShapes,
  kOneScale,
  kRowScales,
  kPlainPointwise,
  kPlainComputedWeights,
  kAlignedGroups,
  kEqualDilation,
  kSameRows,
  kSameRank,
  kSameBatch,
  kSingleBatch,
  kImageRank,
  kComputedData,
  kVectorIndices,
  kNoBatchDims,
  kNoShrink,
  kUnitSteps,
  kUnitBeta,
  kReflectOnly,
  kMaxAxes,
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

using Limits = std::map<Limit, int64_t>;  // One for a limit without a number.

struct OperatorRule {
  std::set<Form> forms;
  bool per_axis = true;
  int max_version = std::numeric_limits<int>::max();
  Limits limits;
  // The target takes an operator that has such a form or breaks such a limit,
  // and then fails or computes wrong values.
  std::set<Form> faulty_forms;
  Limits faults;
};

// How an accelerator groups the operators that it takes.
enum class Partitioning {
  kReordered,    // Into as few partitions as their dependencies allow.
  kLargest,      // The same, and it runs only the largest.
  kFirst,        // The same, and it runs only the first.
  kConsecutive,  // Each run of them in the file's order is one.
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

  // The fallback, if there is one and the target allows neither that form nor
  // float. Leaving an accelerator costs more than any form saves.
  const Target& Host(OpCode code, Form form) const;

  // Whether that host allows the form.
  bool Runs(OpCode code, Form form) const {
    return Host(code, form).Allows(code, form);
  }

  // Whether the target or its fallback sets the limit on that operator, as a
  // limit or as a fault.
  bool Demands(OpCode code, Limit limit) const;

  // Whether it plans its memory from the shapes that the file declares.
  bool NeedsFixedShapes() const;

  // Null for an operator that the target lacks.
  const OperatorRule* Find(OpCode code) const;

  std::string name;
  Runtime runtime = Runtime::kLiteRt;
  std::string runtime_version;    // Empty unless CapVersions set it.
  std::optional<StorageType> io;  // The default; nothing for float.
  ScaleRules scales;
  std::map<OpCode, OperatorRule> operators;
  std::optional<OperatorRule> other_operators;
  std::set<std::string> custom_operators;
  // It loads no model in which any operator breaks one of these.
  Limits faults;
  bool fixes_shapes = false;
  Partitioning partitioning = Partitioning::kReordered;
  std::map<OpCode, Timings> times;  // Empty if nobody has measured them.
  Timings other_times;
  // Its delegate makes one table of any element-wise operators that lead from
  // one 8-bit tensor to another.
  bool fuses_tables = false;
  // The processor that runs what the target does not, or null.
  std::shared_ptr<const Target> fallback;
  // An accelerator on which applications often run the same file, or null.
  std::shared_ptr<const Target> companion;
};

// `litert`.
const Target& DefaultTarget();

}  // namespace qcast

#endif  // QCAST_TARGETS_TARGET_H_
