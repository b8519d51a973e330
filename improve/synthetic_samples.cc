#include "improve/synthetic_samples.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "evaluate/token_ports.h"

namespace qcast {
namespace {

constexpr int64_t kTokens = 1024;
constexpr int64_t kLeastTexts = 4;
// A sequence's first token is unlike the others, so it must be one of many.
constexpr int64_t kLeastLength = 8;

// Tokenizers number the common tokens first.
double RandomToken(int vocabulary, std::mt19937& random) {
  constexpr double kCommon = 256;
  const double share = static_cast<double>(random()) * 0x1p-32;
  return std::min(kCommon * (std::pow(vocabulary / kCommon + 1, share) - 1),
                  vocabulary - 1.0);
}

// By its name, the value at one index of an input that is not the tokens.
double OtherValue(const std::string& name, const Tensor& input, int64_t index) {
  const int64_t width = input.rank() > 0 ? input.shape.back() : 1;
  if (IsPosition(name)) return static_cast<double>(index % width);
  if (!absl::StrContains(name, "mask")) return 0;
  if (input.rank() < 3) return 1;
  const bool is_visible =
      index % width <= index / width % input.shape[input.rank() - 2];
  // A float mask is added to the scores.
  if (input.is_float()) return is_visible ? 0 : -1e9;
  return is_visible ? 1 : 0;
}

// No constant for a type that holds no numbers.
template <typename Make>
Tensor Filled(const Tensor& input, const Make& make) {
  Tensor tensor;
  VisitElementType(input.type, [&]<typename T>(T) {
    std::vector<T> values(input.num_elements());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = static_cast<T>(make(i));
    }
    tensor =
        MakeConstant(input.name, input.type, input.shape, std::move(values));
  });
  return tensor;
}

}  // namespace

bool IsLanguageModel(const Model& model) {
  return std::ranges::any_of(EntryPoints(model), [&](const EntryPoint& entry) {
    return FindTokenPorts(model, entry).has_value();
  });
}

std::vector<Sample> SyntheticSamples(const Model& model,
                                     const EntryPoint& entry) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  const std::vector<int> rows = TableRowsOfInputs(graph);
  const auto vocabulary = std::ranges::max_element(rows);
  if (vocabulary == rows.end() || *vocabulary == 0) return {};
  const auto position = vocabulary - rows.begin();
  const Tensor& tokens = graph.tensors[graph.inputs[position]];
  if (tokens.num_elements() < kLeastLength) return {};
  Sample sample = {.subgraph = entry.subgraph};
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Tensor& input = graph.tensors[graph.inputs[i]];
    const std::string name = absl::AsciiStrToLower(entry.inputs[i]);
    sample.inputs.push_back(Filled(
        input, [&](int64_t index) { return OtherValue(name, input, index); }));
    if (!sample.inputs.back().is_constant()) return {};
  }
  std::mt19937 random(1);
  std::vector<Sample> samples;
  while (std::ssize(samples) <
         std::max(kLeastTexts, kTokens / tokens.num_elements())) {
    sample.inputs[position] = Filled(
        tokens, [&](int64_t) { return RandomToken(*vocabulary, random); });
    samples.push_back(sample);
    ++sample.index;
  }
  return samples;
}

}  // namespace qcast
