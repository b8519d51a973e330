#include "improve/reconstruct/block_runner.h"

#include <utility>

#include "base/status.h"
#include "ir/op_description.h"

namespace qcast {

absl::Status BlockRunner::Forward(const LearnedBlock& block, bool is_exact,
                                  std::map<TensorId, Array>& carried) {
  QCAST_RETURN_IF_ERROR(Run(block, is_exact, carried));
  for (const TensorId id : block.results) carried[id] = values_[id];
  Clear(block);
  return absl::OkStatus();
}

absl::StatusOr<BlockPass> BlockRunner::Study(const LearnedBlock& block,
                                             const Carried& sample,
                                             bool with_gradients) {
  QCAST_RETURN_IF_ERROR(Run(block, false, sample.rounded));
  BlockPass pass;
  for (const TensorId id : block.results)
    pass.loss += Seed(id, sample.exact.at(id));
  for (int index = block.end; with_gradients && index-- > block.first;) {
    for (const TensorId id : graph_.operators[index].outputs) {
      if (!unrounded_.contains(id) || !gradients_[id].has_value()) continue;
      const Array rounded = std::exchange(values_[id], unrounded_.at(id));
      pass.slopes[id] = LearnedRange::Slope(*student_.rounding[id], values_[id],
                                            rounded, gradients_[id]);
    }
    QCAST_RETURN_IF_ERROR(backward_.Step(index, values_, gradients_));
    for (const TensorId id : graph_.operators[index].inputs) {
      if (student_.constants.contains(id) && gradients_[id].has_value())
        pass.gradients[id] = gradients_[id];
    }
  }
  Clear(block);
  return pass;
}

absl::Status BlockRunner::Run(const LearnedBlock& block, bool is_exact,
                              const std::map<TensorId, Array>& carried) {
  Simulator& simulator = is_exact ? exact_ : rounded_;
  for (int index = block.first; index < block.end; ++index) {
    const Operator& op = graph_.operators[index];
    for (const TensorId id : op.inputs) {
      if (student_.constants.contains(id)) {
        values_[id] = Array::Of(student_.constants.at(id));
      } else if (carried.contains(id) && !values_[id].has_value()) {
        values_[id] = carried.at(id);
      }
    }
    if (!InputsWithRole(op, Role::kState).empty()) simulator.ResetState();
    QCAST_RETURN_IF_ERROR(simulator.Compute(index, values_));
    for (const TensorId id : op.outputs) {
      if (!is_exact && student_.rounding[id])
        unrounded_[id] = std::exchange(
            values_[id], Rounded(values_[id], *student_.rounding[id]));
    }
  }
  return absl::OkStatus();
}

double BlockRunner::Seed(TensorId id, const Array& exact) {
  const std::vector<ChannelSensitivity>& gains = gains_[id];
  if (gains.empty() || exact.shape != values_[id].shape) return 0;
  gradients_[id] = Array::Floats(exact.shape);
  const size_t count = exact.floats().size();
  const float share =
      static_cast<float>(gains.size()) / static_cast<float>(count);
  double loss = 0;
  for (size_t start = 0; start < count; start += gains.size()) {
    for (size_t c = 0; c < gains.size(); ++c) {
      const float error =
          values_[id].as<float>()[start + c] - exact.as<float>()[start + c];
      loss += error * (gradients_[id].as<float>()[start + c] =
                           share * gains[c].gain * error);
    }
  }
  return loss;
}

void BlockRunner::Clear(const LearnedBlock& block) {
  for (int index = block.first; index < block.end; ++index) {
    const Operator& op = graph_.operators[index];
    for (const auto* ids : {&op.inputs, &op.outputs}) {
      for (const TensorId id : *ids) {
        if (id != kNoTensor && !graph_.tensors[id].is_constant())
          values_[id] = gradients_[id] = {};
      }
    }
  }
  unrounded_.clear();
}

}  // namespace qcast
