#include "ir/op_description.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/os/file.h"
#include "kernels/reference/kernels.h"

namespace qcast {
namespace {

// The builtins that have no kernel, by the reason.
std::vector<std::pair<std::string, std::vector<OpCode>>> Reasons() {
  using enum OpCode;
  return {
      {"They run subgraphs or reach variables, which qcast does itself.",
       {WHILE, IF, STABLEHLO_CASE, CALL_ONCE, STABLEHLO_COMPOSITE, VAR_HANDLE,
        READ_VARIABLE, ASSIGN_VARIABLE}},
      {"Its input is a sparse constant, which qcast expands before it runs a "
       "model.",
       {DENSIFY}},
      {"It stands for every custom operator.", {CUSTOM}},
      {"They have no float form: LiteRT's kernels take only text, or map "
       "between text and int64.",
       {SKIP_GRAM, HASHTABLE, HASHTABLE_FIND, HASHTABLE_IMPORT,
        HASHTABLE_SIZE}},
      {"LiteRT has no kernel for them. In float, qcast turns them into "
       "builtins that it has.",
       {STABLEHLO_ABS, STABLEHLO_COMPARE, STABLEHLO_CONCATENATE,
        STABLEHLO_CONVERT, STABLEHLO_COSINE, STABLEHLO_DIVIDE,
        STABLEHLO_EXPONENTIAL, STABLEHLO_FLOOR, STABLEHLO_LOG,
        STABLEHLO_LOGISTIC, STABLEHLO_NEGATE, STABLEHLO_POWER,
        STABLEHLO_RESHAPE, STABLEHLO_RSQRT, STABLEHLO_SELECT, STABLEHLO_SLICE,
        STABLEHLO_SUBTRACT, STABLEHLO_TANH, STABLEHLO_TRANSPOSE}},
      {"LiteRT has no kernel for them, and refuses a model that has one.",
       {CALL, CONCAT_EMBEDDINGS, DELEGATE, PLACEHOLDER_FOR_GREATER_OP_CODES,
        STABLEHLO_BROADCAST_IN_DIM, STABLEHLO_CBRT, STABLEHLO_CLAMP,
        STABLEHLO_CONVOLUTION, STABLEHLO_CUSTOM_CALL, STABLEHLO_DOT_GENERAL,
        STABLEHLO_DYNAMIC_SLICE, STABLEHLO_DYNAMIC_UPDATE_SLICE, STABLEHLO_IOTA,
        STABLEHLO_OR, STABLEHLO_REDUCE, STABLEHLO_REMAINDER, STABLEHLO_SORT,
        STABLEHLO_WHILE}},
  };
}

std::string Version(int version) {
  return version == 0 ? "-" : absl::StrCat("v", version);
}

std::string ScaleText(const OpDescription& description) {
  switch (description.scale_rule) {
    case ScaleRule::kFree:
      return "own";
    case ScaleRule::kFixed:
      return absl::StrCat("1/", 1 / description.fixed_output.int8_scale, ", ",
                          description.fixed_output.int8_zero_point);
    case ScaleRule::kSelects:
    case ScaleRule::kAverages:
      return "shared";
    case ScaleRule::kLstm:
    case ScaleRule::kSvdf:
      return "own, with state";
    case ScaleRule::kNoIntegerForm:
    case ScaleRule::kNoOutput:
      break;
  }
  return "-";
}

std::string Manual() {
  std::map<std::string, std::string> rows;
  for (const OpDescription& description : AllDescriptions()) {
    const Versions& versions = description.versions;
    const std::string name = Operator{.code = description.code}.name();
    rows[name] = absl::StrCat(
        "| `", name, "` | ", Version(versions.int8), " | ",
        Version(versions.int16), " | ", ScaleText(description), " | ",
        versions.hybrid > 0         ? "hybrid"
        : description.has_weights() ? "weight-only"
                                    : "-",
        " | ", description.is_fragile ? "yes" : "-", " |\n");
  }
  std::string text = R"(# Operators

<!-- Generated from ir/op_table.cc by `QCAST_UPDATE_DOCS=1 scripts/test`. -->

qcast runs the operators below. Those in mixed case are custom operators of LiteRT or MediaPipe; of
MediaPipe's three transforms it runs version 2. It turns MediaPipe's `Convolution2DTransposeBias` into
a builtin. An operator that it cannot run passes through unchanged: what lies before it is calibrated,
and what depends on it gets dynamic-range weights.

- **int8**, **int16**: the lowest operator version of that form. Without one the operator stays float.
- **Output scale**: its own, shared with the data inputs, or the int8 scale and zero point that the
  kernel dictates.
- **Dynamic**: what `--mode dynamic` does with its weights.
- **Fragile**: it stays float, with the arithmetic around it, unless `--strict` is given.

| Operator | int8 | int16 | Output scale | Dynamic | Fragile |
|-|-|-|-|-|-|
)";
  for (const auto& [name, row] : rows) text += row;
  text += R"(
## Builtins without a kernel

| Reason | Operators |
|-|-|
)";
  for (const auto& [reason, codes] : Reasons()) {
    const auto name = [](std::string* out, OpCode code) {
      absl::StrAppend(out, "`", ToString(code), "`");
    };
    absl::StrAppend(&text, "| ", reason, " | ",
                    absl::StrJoin(codes, ", ", name), " |\n");
  }
  return text;
}

TEST(OpDescriptionTest, TheManualIsUpToDate) {
  const std::string path = QCAST_SOURCE_DIR "/docs/operators.md";
  if (std::getenv("QCAST_UPDATE_DOCS") != nullptr) {
    ASSERT_TRUE(WriteFiles({{path, {Buffer::Own(Manual())}}}).ok());
  }
  EXPECT_EQ(MapFile(path).value_or(Buffer()).view(), Manual());
}

TEST(OpDescriptionTest, EachBuiltinHasEitherAKernelOrAReason) {
  std::set<OpCode> excused;
  for (const auto& [reason, codes] : Reasons())
    excused.insert(codes.begin(), codes.end());
  for (int i = 0; FindBuiltin(ToString(OpCode{i})); ++i) {
    EXPECT_NE(FindDescription(OpCode{i}) != nullptr,
              excused.contains(OpCode{i}))
        << ToString(OpCode{i});
  }
}

TEST(OpDescriptionTest, EachHasAKernelAndAgreesWithItself) {
  for (const OpDescription& description : AllDescriptions()) {
    SCOPED_TRACE(Operator{.code = description.code}.name());
    EXPECT_EQ(FindDescription(description.code), &description);
    EXPECT_NE(reference::FindKernel(description.code), nullptr);
    EXPECT_EQ(description.versions.int8 + description.versions.int16 > 0,
              description.scale_rule != ScaleRule::kNoIntegerForm);
    EXPECT_EQ(description.fixed_output.int8_scale > 0,
              description.scale_rule == ScaleRule::kFixed);
  }
  EXPECT_EQ(FindDescription(OpCode::CUSTOM), nullptr);
}

}  // namespace
}  // namespace qcast
