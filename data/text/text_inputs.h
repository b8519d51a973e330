// The inputs that go with tokens: positions and masks.

#ifndef QCAST_DATA_TEXT_TEXT_INPUTS_H_
#define QCAST_DATA_TEXT_TEXT_INPUTS_H_

#include <optional>
#include <span>
#include <string>

#include "base/status.h"
#include "ir/tensor.h"

namespace qcast {

enum class TextInput { kTokens, kPositions, kMask, kZeros };

// By its name or its shape, what an input is for that is not the tokens. A call
// takes `length` of those.
std::optional<TextInput> GuessTextInput(const std::string& name,
                                        const Tensor& input, int length);

// A part of a text. The rest of an input is padding, which a mask hides.
struct TextWindow {
  std::span<const int> tokens;
  int start = 0;  // The position of the first.
  bool is_causal = true;
};

absl::StatusOr<Tensor> MakeTextInput(TextInput kind, const Tensor& input,
                                     const TextWindow& window);

}  // namespace qcast

#endif  // QCAST_DATA_TEXT_TEXT_INPUTS_H_
