#include "ir/op_description.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <map>

#include "base/os/file.h"
#include "kernels/reference/kernels.h"

namespace qcast {
namespace {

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

qcast runs the operators below. It also runs `WHILE`, `IF`, `CALL_ONCE`, composites and resource
variables, and turns MediaPipe's `Convolution2DTransposeBias` and StableHLO's plain float operators
into builtins. Any other operator passes through unchanged: what lies before it is calibrated, and
what depends on it gets dynamic-range weights.

- **int8**, **int16**: the lowest operator version of that form. Without one the operator stays float.
- **Output scale**: its own, shared with the data inputs, or the int8 scale and zero point that the
  kernel dictates.
- **Dynamic**: what `--mode dynamic` does with its weights.
- **Fragile**: it stays float, with the arithmetic around it, unless `--strict` is given.

| Operator | int8 | int16 | Output scale | Dynamic | Fragile |
|-|-|-|-|-|-|
)";
  for (const auto& [name, row] : rows) text += row;
  return text;
}

TEST(OpDescriptionTest, TheManualIsUpToDate) {
  const std::string path = QCAST_SOURCE_DIR "/docs/operators.md";
  if (std::getenv("QCAST_UPDATE_DOCS") != nullptr) {
    ASSERT_TRUE(WriteFiles({{path, {Buffer::Own(Manual())}}}).ok());
  }
  EXPECT_EQ(MapFile(path).value_or(Buffer()).view(), Manual());
}

TEST(OpDescriptionTest, EachHasAKernelAndAgreesWithItself) {
  for (const OpDescription& description : AllDescriptions()) {
    SCOPED_TRACE(Operator{.code = description.code}.name());
    EXPECT_EQ(FindDescription(description.code), &description);
    EXPECT_NE(reference::FindKernel(description.code), nullptr);
    EXPECT_EQ(description.versions.int8 > 0,
              description.scale_rule != ScaleRule::kNoIntegerForm);
    EXPECT_EQ(description.fixed_output.int8_scale > 0,
              description.scale_rule == ScaleRule::kFixed);
  }
  EXPECT_EQ(FindDescription(OpCode::CUSTOM), nullptr);
}

}  // namespace
}  // namespace qcast
