#include "improve/synthetic_samples.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "data/text/token_ports.h"
#include "ir/op_description.h"
#include "kernels/executor.h"

namespace qcast {
namespace {

constexpr int64_t kTokens = 1024;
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

// The usual ways to scale pixels, as the values of black and of white.
constexpr Range kScalings[] = {{0, 1}, {-1, 1}, {0, 255}};

double Uniform(std::mt19937& random) {
  return static_cast<double>(random()) * 0x1p-31 - 1;
}

// From zero to one. Each doubling of size has the same contrast, and the
// colours mostly go together, as in photos.
std::vector<float> Picture(int height, int width, int channels,
                           std::mt19937& random) {
  constexpr double kContrast = 0.2;
  constexpr double kColour = 0.3;
  std::vector<float> pixels(int64_t{height} * width * channels, 0.5F);
  for (int cell = 1; cell <= std::max(height, width); cell *= 2) {
    const int64_t across = width / cell + 2;
    std::vector<double> corners;
    for (int64_t i = 0; i < across * (height / cell + 2); ++i) {
      const double grey = Uniform(random);
      for (int c = 0; c < channels; ++c)
        corners.push_back(kContrast * (grey + kColour * Uniform(random)));
    }
    for (int64_t i = 0; i < std::ssize(pixels); ++i) {
      const int64_t x = i / channels % width;
      const int64_t y = i / channels / width;
      const auto along = [&](int64_t row) {
        const double* left =
            &corners[(row * across + x / cell) * channels + i % channels];
        return std::lerp(left[0], left[channels],
                         static_cast<double>(x % cell) / cell);
      };
      pixels[i] +=
          static_cast<float>(std::lerp(along(y / cell), along(y / cell + 1),
                                       static_cast<double>(y % cell) / cell));
    }
  }
  for (float& pixel : pixels) pixel = std::clamp(pixel, 0.0F, 1.0F);
  return pixels;
}

Tensor Noise(const Tensor& input, const Range& scaling, std::mt19937& random) {
  const Shape& shape = input.shape;
  if (!IsPicture(input)) {
    // Three uniform values make about a normal one.
    return Filled(input, [&](int64_t) {
      double sum = 0;
      for (int i = 0; i < 3; ++i) sum += Uniform(random);
      return sum;
    });
  }
  const std::vector<float> pixels =
      Picture(shape[1], shape[2], shape[3], random);
  return Filled(input, [&](int64_t i) {
    return std::lerp(scaling.min, scaling.max, pixels[i % pixels.size()]);
  });
}

// Training leaves a first layer's results at a size of about one. This says how
// far they are from that, as a logarithm.
double Misfit(const Program& program, const Sample& sample) {
  const std::vector<Operator>& operators =
      program.model().subgraphs[sample.subgraph].operators;
  const auto first = std::ranges::find_if(operators, [](const Operator& op) {
    return !InputsWithRole(op, Role::kWeights).empty();
  });
  double misfit = Range::kInfinity;
  Executor(program)
      .Run(sample.subgraph, sample.inputs,
           [&](int subgraph, TensorId id, const Operand& result) {
             if (first == operators.end() || subgraph != sample.subgraph ||
                 id != first->outputs[0] || result.type != ElementType::FLOAT32)
               return;
             const std::span<float> values = result.floats();
             misfit = std::abs(
                 std::log(std::inner_product(values.begin(), values.end(),
                                             values.begin(), 0.0) /
                          static_cast<double>(values.size())));
           })
      .IgnoreError();
  return misfit;
}

// `blank` has the inputs that are not to be noise.
std::vector<Sample> NoiseSamples(const Model& model, const EntryPoint& entry,
                                 const Sample& blank, int count) {
  const auto make = [&](int index, const Range& scaling) {
    Sample sample = blank;
    std::mt19937 random(sample.index = index);
    for (size_t i = 0; i < sample.inputs.size(); ++i) {
      const std::string name = absl::AsciiStrToLower(entry.inputs[i]);
      if (sample.inputs[i].is_float() && !absl::StrContains(name, "mask") &&
          !IsCache(name))
        sample.inputs[i] = Noise(sample.inputs[i], scaling, random);
    }
    return sample;
  };
  const Program program(model, Device::kCpu);
  std::vector<double> misfits;
  for (const Range& scaling : kScalings)
    misfits.push_back(Misfit(program, make(0, scaling)));
  std::vector<Sample> samples;
  samples.reserve(count);
  for (int index = 0; index < count; ++index)
    samples.push_back(make(
        index, kScalings[std::ranges::min_element(misfits) - misfits.begin()]));
  return samples;
}

}  // namespace

bool IsPicture(const Tensor& input) {
  // Spectrograms have one channel, and values that no picture has.
  return input.is_float() && input.rank() == 4 && input.shape[3] == 3 &&
         input.num_elements() > 0;
}

bool IsLanguageModel(const Model& model) {
  return std::ranges::any_of(EntryPoints(model), [&](const EntryPoint& entry) {
    return FindTokenPorts(model, entry).has_value();
  });
}

std::vector<Sample> SyntheticSamples(const Model& model,
                                     const EntryPoint& entry, int count) {
  const Subgraph& graph = model.subgraphs[entry.subgraph];
  Sample sample = {.subgraph = entry.subgraph};
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Tensor& input = graph.tensors[graph.inputs[i]];
    const std::string name = absl::AsciiStrToLower(entry.inputs[i]);
    sample.inputs.push_back(Filled(
        input, [&](int64_t index) { return OtherValue(name, input, index); }));
    if (!sample.inputs.back().is_constant()) return {};
  }
  const std::vector<int> rows = TableRowsOfInputs(graph);
  const auto vocabulary = std::ranges::max_element(rows);
  if (vocabulary == rows.end()) return {};
  if (*vocabulary == 0) return NoiseSamples(model, entry, sample, count);
  const auto position = vocabulary - rows.begin();
  const Tensor& tokens = graph.tensors[graph.inputs[position]];
  if (tokens.num_elements() < kLeastLength) return {};
  std::mt19937 random(1);
  std::vector<Sample> samples;
  while (std::ssize(samples) <
         std::max<int64_t>(count, kTokens / tokens.num_elements())) {
    sample.inputs[position] = Filled(
        tokens, [&](int64_t) { return RandomToken(*vocabulary, random); });
    samples.push_back(sample);
    ++sample.index;
  }
  return samples;
}

}  // namespace qcast
