#include "tests/test_util.h"

#include <unistd.h>

#include <deque>
#include <filesystem>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "formats/mlir/mlir_text.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "kernels/executor.h"

namespace qcast {

testing::AssertionResult FailsWith(const absl::Status& status,
                                   const std::string& words) {
  if (!status.ok() &&
      std::string(status.message()).find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the status is " << status;
}

int Random::Between(int low, int high) {
  return std::uniform_int_distribution(low, high)(engine_);
}

int Random::Pick(const std::vector<int>& choices) {
  return choices[Between(0, static_cast<int>(choices.size()) - 1)];
}

std::vector<float> Random::Normal(int64_t count, float deviation) {
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = normal(engine_);
  return values;
}

Tensor Random::Array(const Shape& shape, float deviation) {
  return MakeConstant("", ElementType::FLOAT32, shape,
                      Normal(NumElements(shape), deviation));
}

TensorId Builder::Input(const Shape& shape) {
  return graph.inputs.emplace_back(Constant({.shape = shape}));
}

TensorId Builder::Constant(Tensor tensor) {
  tensor.name = absl::StrCat("t", graph.tensors.size());
  return AddTensor(graph, std::move(tensor));
}

TensorId Builder::Floats(const Shape& shape, std::vector<float> values) {
  return Constant(
      MakeConstant("", ElementType::FLOAT32, shape, std::move(values)));
}

TensorId Builder::Ints(const std::vector<int>& values, Shape shape) {
  if (shape.empty()) shape = {static_cast<int>(values.size())};
  return Constant(MakeConstant("", ElementType::INT32, shape, values));
}

TensorId Builder::Add(OpCode code, const std::vector<TensorId>& inputs,
                      const Attributes& attributes) {
  const Operator op = {.code = code,
                       .inputs = inputs,
                       .outputs = {Constant({})},
                       .attributes = attributes};
  Operand output = Operand::Of(graph.tensors[inputs[0]]);
  if (const OpDescription* description = FindDescription(code)) {
    std::deque<Operand> operands;
    Node node = {.op = &op, .outputs = {&output}};
    for (const TensorId id : inputs) {
      node.inputs.push_back(
          &operands.emplace_back(Operand::Of(graph.tensors[id])));
    }
    EXPECT_OK(InferShapes(*description, node));
  }
  graph.tensors[op.outputs[0]].shape = output.shape;
  return graph.operators.emplace_back(op).outputs[0];
}

Model Builder::Finish(const std::vector<TensorId>& outputs) {
  graph.outputs = outputs;
  return {.subgraphs = {graph}};
}

std::vector<float> RunOnce(const Model& model,
                           const std::vector<Tensor>& inputs, bool tuned) {
  const Program program(model, tuned ? Device::kCpu : Device::kReference);
  EXPECT_OK(program.schedule(0).obstacle);
  const auto outputs = Executor(program).Run(0, inputs);
  EXPECT_OK(outputs.status());
  if (!outputs.ok() || outputs->empty()) return {};
  const std::span<const float> values = outputs->front().values<float>();
  return {values.begin(), values.end()};
}

std::string Listing(const Model& model) {
  static const auto* const noise = new std::vector<
      std::pair<std::regex, std::string>>{
      {std::regex(
           R"((\w+ = (false|0\b(?!\.)|\{\}|"NONE"|"DEFAULT")|dilation\w+ = 1\b|qtype = .*>>)(, )?)"),
       ""},
      {std::regex(R"(, \})"), "}"},
      {std::regex(R"( \{\})"), ""}};
  std::string listing;
  std::regex absent("$^");
  const std::string text =
      absl::StrReplaceAll(ToMlir(model, {.shows_casts = true}),
                          {{" : i32", ""}, {"= true", "= 1"}});
  for (const auto line : absl::StrSplit(text, '\n')) {
    if (line.find("func.func") != line.npos) absent = "$^";
    if (line.find("    %") != 0 || line.find("\"tfl.pseudo_") != line.npos) {
      continue;
    }
    std::string own(
        absl::StripAsciiWhitespace(line.substr(0, line.rfind(" : ("))));
    if (own.find("no_value") != own.npos) {
      absent = own.substr(0, own.find(' ')) + "\\b";
      continue;
    }
    for (const auto& [pattern, rest] : *noise) {
      own = std::regex_replace(own, pattern, rest);
    }
    absl::StrAppend(&listing, "\n", std::regex_replace(own, absent, "none"));
  }
  return listing;
}

std::string TestPath(const std::string& name) {
  namespace fs = std::filesystem;
  static const struct Root {
    ~Root() {
      std::error_code ignored;
      fs::remove_all(path, ignored);
    }
    fs::path path =
        fs::temp_directory_path() / absl::StrCat("qcast-test-", getpid());
  } root;
  const fs::path folder =
      root.path / testing::UnitTest::GetInstance()->current_test_info()->name();
  fs::create_directories(folder);
  return folder / name;
}

}  // namespace qcast
