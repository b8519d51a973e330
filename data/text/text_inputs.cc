#include "data/text/text_inputs.h"

#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "data/source.h"
#include "ir/graph.h"

namespace qcast {
namespace {

// As in LiteRT-LM. A score can be added to it without overflow.
constexpr float kHidden = 0.7F * std::numeric_limits<float>::lowest();

bool HoldsReals(const Tensor& input) {
  return input.is_float() || input.quantization;
}

float MaskValue(const Tensor& input, const TextWindow& window, int64_t index) {
  const int64_t width = input.rank() > 0 ? input.shape.back() : 1;
  const int64_t last = window.is_causal && input.rank() > 2
                           ? index / width % input.shape[input.rank() - 2]
                           : std::ssize(window.tokens) - 1;
  const bool is_visible = index % width <= window.start + last;
  // Only a mask with the shape of the tokens is no term of the scores.
  if (HoldsReals(input) && input.rank() != 2) return is_visible ? 0 : kHidden;
  return is_visible ? 1 : 0;
}

}  // namespace

std::optional<TextInput> GuessTextInput(const std::string& name,
                                        const Tensor& input, int length) {
  const std::string lower = absl::AsciiStrToLower(name);
  const bool is_index = !HoldsReals(input) && input.type != ElementType::BOOL;
  if (absl::StrContains(lower, "mask")) return TextInput::kMask;
  if (is_index && IsPosition(name)) return TextInput::kPositions;
  if (IsCache(name) || absl::StrContains(lower, "type") ||
      absl::StrContains(lower, "segment"))
    return TextInput::kZeros;
  if (is_index && input.shape == Shape{length}) return TextInput::kPositions;
  if (input.rank() == 4 && input.shape[0] == 1 && input.shape[1] == 1 &&
      input.shape[2] == length && input.shape[3] >= length)
    return TextInput::kMask;
  return std::nullopt;
}

absl::StatusOr<Tensor> MakeTextInput(TextInput kind, const Tensor& input,
                                     const TextWindow& window) {
  // A float holds any id exactly.
  std::vector<float> values(input.num_elements());
  const int64_t width = input.rank() > 0 ? input.shape.back() : 1;
  for (int64_t i = 0; i < std::ssize(values) && kind != TextInput::kZeros;
       ++i) {
    if (kind == TextInput::kMask) {
      values[i] = MaskValue(input, window, i);
    } else if (kind == TextInput::kPositions) {
      values[i] = static_cast<float>(window.start + i % width);
    } else if (i % width < std::ssize(window.tokens)) {
      values[i] = static_cast<float>(window.tokens[i % width]);
    }
  }
  return AdaptToInput(MakeConstant(input.name, ElementType::FLOAT32,
                                   input.shape, std::move(values)),
                      input);
}

}  // namespace qcast
