#include <algorithm>
#include <ranges>

#include "ir/match.h"
#include "ir/walk.h"
#include "rewrite/planning/steps.h"

namespace qcast::planning {
namespace {

using enum OpCode;

// What has become of a signal. An operator's result is no further on than the
// least of its operands, unless the operator itself takes it further.
enum class FrontEndForm { kLearned, kLinear, kMagnitude };

bool TakesMagnitude(const Operator& op) {
  return op.code == COMPLEX_ABS || op.code == ABS || op.code == SQUARE ||
         op.code == POW || (op.code == MUL && op.inputs[0] == op.inputs[1]);
}

bool Activates(const Operator& op) {
  const OpDescription* description = FindDescription(op.code);
  return op.has_activation() || op.code == LEAKY_RELU || op.code == PRELU ||
         op.code == EXP || op.code == LOG ||
         (description != nullptr &&
          (description->responsive_range != Range::All() ||
           description->ranks_input || description->is_recurrent()));
}

// Rectifying a magnitude changes nothing.
bool OnlyRectifies(const Operator& op) {
  return op.code == RELU || op.attributes.activation == Activation::RELU;
}

bool TakesSpectrum(const Operator& op) {
  return op.code == RFFT2D || op.code == AUDIO_SPECTROGRAM || op.code == MFCC;
}

}  // namespace

std::vector<bool> FindFrontEnd(const Subgraph& graph) {
  const auto holds_signal = [&](TensorId id) {
    const Tensor& tensor = graph.tensors[id];
    return tensor.is_float() || tensor.quantization ||
           tensor.type == ElementType::COMPLEX64;
  };
  // Constants, indices and shapes hold nothing back.
  std::vector<FrontEndForm> forms(graph.tensors.size(),
                                  FrontEndForm::kMagnitude);
  for (const TensorId id : graph.inputs) forms[id] = FrontEndForm::kLinear;
  std::vector<bool> is_front(graph.tensors.size());
  for (const Operator& op : graph.operators) {
    FrontEndForm form = FrontEndForm::kMagnitude;
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor) form = std::min(form, forms[id]);
    }
    const bool is_power = form == FrontEndForm::kMagnitude;
    if (form != FrontEndForm::kLearned && (op.code == LOG || TakesSpectrum(op)))
      Mark(op.outputs, is_front);
    if (Activates(op) && !(is_power && OnlyRectifies(op))) {
      form = FrontEndForm::kLearned;
    } else if (form == FrontEndForm::kLinear && TakesMagnitude(op)) {
      form = FrontEndForm::kMagnitude;
    }
    for (const TensorId id : op.outputs) {
      if (holds_signal(id)) forms[id] = form;
    }
  }
  for (const Operator& op : graph.operators | std::views::reverse) {
    if (!AnyMarked(op.outputs, is_front)) continue;
    for (const TensorId id : op.inputs) {
      if (id != kNoTensor && holds_signal(id)) is_front[id] = true;
    }
  }
  return is_front;
}

}  // namespace qcast::planning
