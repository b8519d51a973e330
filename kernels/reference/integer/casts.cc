// Giving values another scale, where no table of codes can do it.

#include <cmath>

#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/kernels.h"
#include "quant/dense.h"

namespace qcast::integer {
namespace {

// Ties go away from zero, where UniformType::Quantize takes the even code.
absl::Status QuantizeFloats(const Node& node) {
  const Operand& output = node.output();
  const UniformType& type = *output.quantization;
  const CodeRange range = CodeRange::Of(output);
  const float* values = node.input(0).as<float>();
  Ints codes(output.size());
  const ChannelLayout layout(output.shape, type.axis());
  layout.ForEachRun([&](int64_t offset, int64_t channel) {
    const float scale = type.scale(channel);
    const int64_t zero_point = type.zero_point(channel);
    for (int64_t i = offset; i < offset + layout.run; ++i) {
      codes[i] = range.Clamp(ToInt(std::round(values[i] / scale)) + zero_point);
    }
  });
  StoreCodes(codes, range, output);
  return absl::OkStatus();
}

bool CanRequantize(const Operand& operand) {
  return IsActivation(operand) ||
         (operand.type == ElementType::INT32 &&
          operand.quantization != nullptr && !operand.quantization->axis());
}

// The codes of an input at the output's scale, found in float32.
std::vector<char> Rescaled(const Operand& input, Operand output) {
  const float factor = Scale(input) * (1 / Scale(output));
  const float offset = -static_cast<float>(ZeroPoint(input)) * factor;
  Ints values = Codes(input);
  for (int32_t& value : values) {
    value = ToInt(std::round(static_cast<float>(value) * factor + offset));
  }
  std::vector<char> codes(input.num_bytes());
  output.data = codes.data();
  StoreSteps(values, CodeRange::Of(output), output);
  return codes;
}

absl::Status Concatenate(const Node& node) {
  std::vector<Operand> inputs;
  std::vector<std::vector<char>> codes;
  for (const Operand* input : node.inputs) {
    inputs.emplace_back(*input).data =
        codes.emplace_back(Rescaled(*input, node.output())).data();
  }
  Node rescaled = node;
  for (size_t i = 0; i < inputs.size(); ++i) rescaled.inputs[i] = &inputs[i];
  return reference::FindKernel(node.op->code)(rescaled);
}

}  // namespace

Prepared PrepareQuantize(const Node& node, Runtime /*runtime*/) {
  const Operand& input = node.input(0);
  const Operand& output = node.output();
  if (input.type == ElementType::FLOAT32 && output.quantization != nullptr &&
      (BitWidth(output.type) == 8 || IsInt16(output))) {
    return QuantizeFloats;
  }
  if (!CanRequantize(input) || !CanRequantize(output)) return Kernel();
  QCAST_ASSIGN_OR_RETURN(const Multiplier multiplier,
                         Multiplier::Of(double{Scale(input)} / Scale(output)));
  return [multiplier, range = CodeRange::Of(output)](const Node& node) {
    std::vector<int64_t> codes = node.input(0).Ints();
    for (int64_t& code : codes) {
      const auto steps = static_cast<int32_t>(code - ZeroPoint(node.input(0)));
      code = range.Clamp(int64_t{multiplier.Apply(steps)} +
                         ZeroPoint(node.output()));
    }
    reference::StoreInts(codes, node.output());
    return absl::OkStatus();
  };
}

// Of all operators that move data, only this one rescales its inputs.
Prepared PrepareConcatenation(const Node& /*node*/, Runtime /*runtime*/) {
  return Concatenate;
}

}  // namespace qcast::integer
