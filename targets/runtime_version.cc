#include "targets/runtime_version.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace qcast {
namespace {

using enum OpCode;

// A release is N of TensorFlow Lite 2.N, whose numbers LiteRT's kernels go on
// using.
constexpr int kOldest = 5;
constexpr int kNewest = 23;

// The versions of an operator that are newer than the oldest release.
struct History {
  OpCode code;
  int version;                // The first of them.
  std::vector<int> releases;  // Of that one, the next, and so on.
};

std::vector<History> Histories() {
  // clang-format off
  return {
    {ABS, 4, {6, 12}}, {ADD, 4, {6, 13, 23}}, {ARG_MAX, 3, {9}},
    {ARG_MIN, 3, {9}}, {ASSIGN_VARIABLE, 1, {6}}, {ATAN2, 1, {10}},
    {BATCH_TO_SPACE_ND, 4, {12}}, {BITCAST, 1, {13}}, {BITWISE_XOR, 1, {13}},
    {BROADCAST_ARGS, 1, {6}}, {BROADCAST_TO, 4, {23}}, {BUCKETIZE, 1, {8}},
    {CAST, 2, {7, 8, 9, 12, 15, 17, 21, 23}},
    {CONCATENATION, 4, {14, 21, 23, 23}}, {CONV_2D, 6, {9, 11, 15}},
    {CONV_3D_TRANSPOSE, 1, {6}}, {COS, 2, {23}}, {DEPTHWISE_CONV_2D, 7, {11}},
    {DEQUANTIZE, 5, {7, 18, 21, 22, 23}}, {DILATE, 1, {15}},
    {DYNAMIC_UPDATE_SLICE, 1, {9, 17, 19, 20, 21, 22}},
    {EMBEDDING_LOOKUP, 4, {18, 21}}, {EQUAL, 4, {13, 21}}, {EXP, 2, {12}},
    {FILL, 4, {12, 23}}, {FLOOR_DIV, 3, {13}}, {FLOOR_MOD, 2, {13}},
    {FULLY_CONNECTED, 10, {11, 15, 17, 18, 21}}, {GATHER, 6, {13, 15, 23}},
    {GATHER_ND, 4, {13, 16, 23}}, {GELU, 1, {9, 9, 23}},
    {GREATER_EQUAL, 3, {13}}, {LESS, 3, {13}}, {LOG, 2, {15}},
    {MIRROR_PAD, 3, {12}}, {MUL, 5, {6, 11, 13, 23}}, {MULTINOMIAL, 1, {8}},
    {NOT_EQUAL, 4, {21}}, {PACK, 4, {13, 23}}, {PAD, 4, {6, 20, 23}},
    {PADV2, 4, {6, 20, 23}}, {QUANTIZE, 3, {7, 21, 21, 21}},
    {RANDOM_STANDARD_NORMAL, 1, {8}}, {RANDOM_UNIFORM, 1, {8}},
    {RANGE, 2, {14}}, {READ_VARIABLE, 1, {6}}, {REDUCE_ALL, 1, {6}},
    {REDUCE_PROD, 2, {6}}, {REDUCE_WINDOW, 1, {15}}, {RELU_0_TO_1, 1, {10}},
    {REVERSE_V2, 4, {23}}, {RIGHT_SHIFT, 1, {13}}, {RSQRT, 3, {15}},
    {SELECT, 3, {12, 12}}, {SELECT_V2, 2, {12}}, {SIGN, 1, {11, 12}},
    {SIN, 2, {23}}, {SLICE, 6, {14, 21, 23}}, {SOFTMAX, 4, {23}},
    {SPACE_TO_BATCH_ND, 4, {12}}, {SPLIT, 5, {23}}, {SPLIT_V, 3, {23}},
    {SQRT, 2, {21}}, {STABLEHLO_ADD, 1, {16}}, {STABLEHLO_AND, 1, {17}},
    {STABLEHLO_CASE, 1, {17}}, {STABLEHLO_CBRT, 1, {17}},
    {STABLEHLO_COMPOSITE, 1, {17}}, {STABLEHLO_GATHER, 1, {16}},
    {STABLEHLO_MAXIMUM, 1, {16}}, {STABLEHLO_MINIMUM, 1, {16}},
    {STABLEHLO_MULTIPLY, 1, {16}}, {STABLEHLO_PAD, 1, {16}},
    {STABLEHLO_REDUCE_WINDOW, 1, {16}}, {STABLEHLO_RNG_BIT_GENERATOR, 1, {15}},
    {STABLEHLO_SCATTER, 1, {15}}, {STABLEHLO_SHIFT_LEFT, 1, {17}},
    {STRIDED_SLICE, 6, {6, 14, 14}}, {TILE, 3, {8}}, {TOPK_V2, 3, {13}},
    {TRANSPOSE, 6, {12, 14, 22, 23}}, {TRANSPOSE_CONV, 4, {13, 15}},
    {UNIDIRECTIONAL_SEQUENCE_LSTM, 4, {12}}, {UNPACK, 5, {22, 23}},
    {UNSORTED_SEGMENT_MAX, 1, {10}}, {UNSORTED_SEGMENT_MIN, 1, {11}},
    {UNSORTED_SEGMENT_PROD, 1, {10}}, {UNSORTED_SEGMENT_SUM, 1, {10}},
    {VAR_HANDLE, 1, {6}}, {WHERE, 2, {8}},
  };
  // clang-format on
}

// Kernels that came without a new version of their operator, each with the
// first release that is known to have it.
struct Addition {
  OpCode code;
  Form form;
  int release;
};

constexpr Addition kAdditions[] = {
    {TRANSPOSE_CONV, Form::kHybrid, 18},
    {CONV_2D, Form::kInt4, 20},
    {FULLY_CONNECTED, Form::kInt4, 20},
    {GELU, Form::kInt16, 20},
    {SUM, Form::kInt16, 20},
    {DIV, Form::kInt16, 22},
    {PRELU, Form::kInt16, 22},
    {BATCH_MATMUL, Form::kInt16, kNewest},
    {DIV, Form::kInt8, kNewest},
    {GREATER, Form::kInt16, kNewest},
    {LESS_EQUAL, Form::kInt16, kNewest},
    {SPARSE_TO_DENSE, Form::kInt8, kNewest},
    {STABLEHLO_GATHER, Form::kInt8, kNewest},
    {STABLEHLO_GATHER, Form::kInt16, kNewest},
    {TILE, Form::kInt16, kNewest},
};

// For a version of LiteRT, the last release that it holds whole.
absl::StatusOr<int> ReleaseOf(const std::string& text) {
  constexpr int kOfLiteRt[2][kOldest] = {{17, 18, 18, 19, 19},
                                         {20, 20, 22, kNewest, kNewest}};
  std::vector<int> numbers;
  for (const auto part : absl::StrSplit(text, '.')) {
    if (!absl::SimpleAtoi(part, &numbers.emplace_back())) numbers.back() = -1;
  }
  if (numbers.size() < 2 || numbers.size() > 3 ||
      std::ranges::min(numbers) < 0 ||
      (numbers[0] != 2 && (numbers[0] != 1 || numbers[1] >= kOldest))) {
    return UsageError("--runtime-version '", text,
                      "' is not known. Give a version of LiteRT from 1.0 to "
                      "2.4, or of TensorFlow Lite from 2.5 on.");
  }
  return numbers[1] < kOldest ? kOfLiteRt[numbers[0] - 1][numbers[1]]
                              : numbers[1];
}

// A rule of the operator's own, or null if the target lacks it.
OperatorRule* OwnRule(OpCode code, Target& target) {
  const OperatorRule* rule = target.Find(code);
  return rule == nullptr ? nullptr
                         : &target.operators.emplace(code, *rule).first->second;
}

void Cap(int release, Target& target) {
  for (const auto& [code, version, releases] : Histories()) {
    const auto known = std::ranges::upper_bound(releases, release);
    OperatorRule* rule = OwnRule(code, target);
    if (rule == nullptr || known == releases.end()) continue;
    rule->max_version =
        std::min(rule->max_version,
                 version - 1 + static_cast<int>(known - releases.begin()));
    // That takes version 4.
    if (code == TRANSPOSE_CONV && rule->max_version < 4) {
      rule->limits[Limit::kNoActivation] = 1;
    }
  }
  for (const Addition& addition : kAdditions) {
    OperatorRule* rule = OwnRule(addition.code, target);
    if (rule != nullptr && release < addition.release) {
      rule->forms.erase(addition.form);
    }
  }
  if (target.fallback == nullptr) return;
  Target fallback = *target.fallback;
  Cap(release, fallback);
  target.fallback = std::make_shared<const Target>(std::move(fallback));
}

}  // namespace

absl::Status CapVersions(const std::string& runtime_version, Target& target) {
  if (target.runtime == Runtime::kMicro) {
    return UsageError("--runtime-version does not go with the target '",
                      target.name, "', since TFLite Micro has no versions");
  }
  QCAST_ASSIGN_OR_RETURN(const int release, ReleaseOf(runtime_version));
  Cap(release, target);
  target.runtime_version = runtime_version;
  return absl::OkStatus();
}

}  // namespace qcast
