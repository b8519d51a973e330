// SVDF on int8 data, with its history in int16.

#include "ir/recurrent.h"
#include "kernels/reference/integer/codes.h"
#include "kernels/reference/integer/kernels.h"
#include "kernels/reference/integer/sums.h"

namespace qcast::integer {
namespace {

void RunSvdf(const Node& node, Multiplier to_state, Multiplier to_output) {
  const std::vector<int16_t> data = Steps<int16_t>(node.input(0));
  const std::vector<int16_t> features =
      Codes<int16_t>(node.input(svdf::kFeatureWeights));
  const Operand& time = node.input(svdf::kTimeWeights);
  const int64_t depth = node.input(0).shape[1];
  const int64_t memory = time.shape[1];
  const int units = node.output().shape[1];
  const int rank = node.attributes().rank;
  auto* history = node.input(svdf::kState).as<int16_t>();
  Ints steps;
  for (int64_t item = 0; item < node.output().shape[0]; ++item) {
    for (int64_t unit = 0, filter = 0; unit < units; ++unit) {
      int64_t sum = node.has_input(svdf::kBias)
                        ? node.input(svdf::kBias).as<int32_t>()[unit]
                        : 0;
      for (int i = 0; i < rank; ++i, ++filter, history += memory) {
        std::shift_left(history, history + memory, 1);
        history[memory - 1] = Saturate<int16_t>(
            to_state.Apply(Dot(data.data() + item * depth,
                               features.data() + filter * depth, depth)));
        sum += Dot(history, time.as<int16_t>() + filter * memory, memory);
      }
      steps.push_back(to_output.Apply(static_cast<int32_t>(sum)));
    }
  }
  // Neither runtime applies the fused activation.
  StoreSteps(steps, CodeRange::Of(node.output()), node.output());
}

}  // namespace

Prepared PrepareSvdf(const Node& node, Runtime /*runtime*/) {
  const Operand& features = node.input(svdf::kFeatureWeights);
  const Operand& time = node.input(svdf::kTimeWeights);
  const Operand& state = node.input(svdf::kState);
  if (IsInt16(node.input(0)) || !IsSymmetric(features, ElementType::INT8) ||
      !IsSymmetric(time, ElementType::INT16) ||
      !IsSymmetric(state, ElementType::INT16) ||
      (node.has_input(svdf::kBias) &&
       node.input(svdf::kBias).type != ElementType::INT32)) {
    return Kernel();
  }
  QCAST_ASSIGN_OR_RETURN(
      const Multiplier to_state,
      Multiplier::Of(Scale(node.input(0)) * Scale(features) / Scale(state)));
  QCAST_ASSIGN_OR_RETURN(
      const Multiplier to_output,
      Multiplier::Of(Scale(state) * Scale(time) / Scale(node.output())));
  return [=](const Node& node) {
    RunSvdf(node, to_state, to_output);
    return absl::OkStatus();
  };
}

}  // namespace qcast::integer
