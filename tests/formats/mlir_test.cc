#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "formats/mlir/mlir_text.h"
#include "formats/mlir/reader.h"
#include "tests/test_util.h"

namespace qcast {
namespace {

// A module that returns the value which `lines` call %0.
std::string Returning(const std::string& lines, const std::string& type,
                      const std::string& arguments = "") {
  return absl::StrCat("func.func @main(", arguments, ") -> ", type, " {\n",
                      lines, "\nreturn %0 : ", type, "\n}\n");
}

std::vector<float> ValuesOf(const std::string& elements,
                            const std::string& type,
                            const std::string& after = "") {
  const std::string floats = type.substr(0, type.rfind('x') + 1) + "f32>";
  const absl::StatusOr<Model> model = ParseMlir(
      Returning(absl::StrCat("%c = stablehlo.constant ", elements, " : ", type,
                             "\n%0 = stablehlo.convert %c : (", type, ") -> ",
                             floats),
                floats) +
      after);
  EXPECT_OK(model.status());
  return model.ok() ? RunOnce(*model, {}) : std::vector<float>();
}

TEST(MlirTest, ReadsEveryFormOfConstant) {
  using Floats = std::vector<float>;
  EXPECT_EQ(
      ValuesOf("dense<[[1.5, -2.0e+00], [3, 0xFF800000]]>", "tensor<2x2xf32>"),
      (Floats{1.5, -2, 3, -INFINITY}));
  EXPECT_EQ(ValuesOf("dense<2.5E-1>", "tensor<3xf64>"), Floats(3, 0.25));
  EXPECT_EQ(ValuesOf("dense<\"0x0000803F000000c0\">", "tensor<2xf32>"),
            (Floats{1, -2}));
  EXPECT_EQ(ValuesOf("dense<\"0x0000803F\">", "tensor<2xf32>"), Floats(2, 1));
  EXPECT_EQ(ValuesOf("dense<\"0x803F00C0\">", "tensor<2xbf16>"),
            (Floats{1, -2}));
  EXPECT_EQ(ValuesOf("dense<[0x3C00, 0.5]>", "tensor<2xf16>"),
            (Floats{1, 0.5}));
  EXPECT_EQ(ValuesOf("dense<[-128, 127]>", "tensor<2xi8>"),
            (Floats{-128, 127}));
  EXPECT_EQ(ValuesOf("dense<[255, 0]>", "tensor<2xui8>"), (Floats{255, 0}));
  for (const char* truths : {"dense<[true, false, true]>",
                             "dense<\"0x010001\">", "dense<\"0x05\">"}) {
    EXPECT_EQ(ValuesOf(truths, "tensor<3xi1>"), (Floats{1, 0, 1}));
  }
  EXPECT_EQ(ValuesOf("sparse<[[0, 1], [1, 0]], [5.0, 7.0]>", "tensor<2x2xf32>"),
            (Floats{0, 5, 7, 0}));
  EXPECT_EQ(ValuesOf("dense_resource<w>", "tensor<2xf32>",
                     "{-# dialect_resources: {builtin: {w: "
                     "\"0x040000000000803F000000C0\"}} #-}"),
            (Floats{1, -2}));
}

TEST(MlirTest, ReadsAliases) {
  const absl::StatusOr<Model> model = ParseMlir(
      "!row = tensor<2xf32>\n#two = dense<2.0> : !row\n" +
      Returning("%0 = \"stablehlo.constant\"() {value = #two} : () -> !row",
                "!row"));
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_EQ(RunOnce(*model, {}), std::vector<float>(2, 2));
}

absl::Status Refusal(const std::string& lines) {
  return ParseMlir(absl::StrReplaceAll(Returning(lines, "T", "%x: T"),
                                       {{"T", "tensor<2xf32>"}}))
      .status();
}

TEST(MlirTest, ErrorsGiveTheirPlace) {
  const std::pair<const char*, const char*> cases[] = {
      {"%0 = stablehlo.add %x, %y : T", "line 2, column 24: %y is not defined"},
      {"%x = stablehlo.abs %x : T", "line 2, column 1: %x is defined twice"},
      {"%0 = stablehlo.abs %x : tensor<2xf32",
       "line 3, column 1: expected '>'"},
      {"%0 = stablehlo.abs %x : tensor<3xf32>",
       "line 2, column 6: stablehlo.abs: its result has the shape [2], not "
       "[3]"},
      {"%0 = stablehlo.constant dense<[1.0, 2.0, 3.0]> : T",
       "has 3 values, and its shape needs 2"},
      {"%0 = stablehlo.constant dense<[1, 300]> : tensor<2xi8>",
       "its element 1 is no int8"},
      {"%0 = stablehlo.constant dense<\"0x0G\"> : T",
       "not one of hexadecimal bytes"},
      {"%0 = stablehlo.constant dense<\"0x00> : T",
       "line 2, column 31: this string does not end"},
      {"%0 = stablehlo.transpose %x, dims = [1] : (T) -> T",
       "the axis 1 does not exist"},
      {"%0 = call @absent(%x) : (T) -> T", "there is no function 'absent'"},
      {"%0 = call @main(%x) : (T) -> T", "its functions call themselves"},
      {"%0 = stablehlo.abs %x : tensor<99999999999x2xf32>",
       "line 2, column 32"},
      {"%0 = stablehlo.convert %x : (T) -> tensor<2xf4E2M1FN>",
       "no tensors of the type"},
      {"%0 = \"tfl.novel\"(%x) : (T) -> T", "LiteRT has no such operator"}};
  for (const auto& [lines, words] : cases)
    EXPECT_TRUE(FailsWith(Refusal(lines), words));
}

TEST(MlirTest, ShortTextsCannotGrowWithoutBound) {
  EXPECT_TRUE(FailsWith(
      Refusal("%0 = stablehlo.abs %x {a = " + std::string(100000, '[')),
      "nests deeper than 64"));
  std::string aliases = "#a0 = [1, 1]\n";
  std::string calls = "func.func private @f0() { return }\n";
  for (int i = 1; i < 40; ++i) {
    absl::StrAppend(&aliases, "#a", i, " = [#a", i - 1, ", #a", i - 1, "]\n");
    const std::string call = absl::StrCat("call @f", i - 1, "() : () -> ()\n");
    absl::StrAppend(&calls, "func.func ", i < 39 ? "private " : "", "@f", i,
                    "() {\n", call, call, "return }\n");
  }
  EXPECT_TRUE(
      FailsWith(ParseMlir(aliases).status(), "its aliases stand for more"));
  EXPECT_TRUE(FailsWith(ParseMlir(calls).status(), "the module is too large"));
  EXPECT_TRUE(FailsWith(Refusal("%0 = \"tfl.pseudo_const\"() {value = "
                                "dense<1.0> : tensor<60000x60000xf32>} "
                                ": () -> tensor<60000x60000xf32>"),
                        "constants are too large"));
}

TEST(MlirTest, PrintsTypesConstantsAndNamesAndReadsThemBack) {
  Builder b;
  const TensorId x = b.Input({1, 2});
  b.graph.tensors[x].name = "a \"b\"";
  b.graph.tensors[x].shape_signature = {-1, 2};
  const std::string text = ToMlir(
      b.Finish({b.Add(OpCode::ADD, {x, b.Floats({2}, {0.1F, -INFINITY})})}));
  EXPECT_EQ(text, R"mlir(module {
  func.func @main(%arg0: tensor<?x2xf32> loc("a \22b\22")) -> (tensor<1x2xf32>) attributes {tf.entry_function = {inputs = "a \22b\22", outputs = "t2"}} {
    %0 = "tfl.pseudo_const"() {value = dense<[0.1, 0xFF800000]> : tensor<2xf32>} : () -> tensor<2xf32> loc("t1")
    %1 = "tfl.add"(%arg0, %0) {fused_activation_function = "NONE"} : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<1x2xf32> loc("t2")
    return %1 : tensor<1x2xf32>
  }
}
)mlir");
  const absl::StatusOr<Model> model = ParseMlir(text);
  ASSERT_TRUE(model.ok()) << model.status();
  EXPECT_EQ(ToMlir(*model), text);
}

}  // namespace
}  // namespace qcast
