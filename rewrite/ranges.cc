#include "rewrite/ranges.h"

#include <algorithm>

#include "ir/match.h"
#include "ir/responsive.h"
#include "ir/walk.h"
#include "quant/dense.h"
#include "rewrite/masks.h"

namespace qcast {
namespace {

// By tensor: whether its extremes matter most, because they are results or the
// logits that decide a class.
std::vector<bool> FindDecisive(const Subgraph& graph) {
  std::vector<bool> is_decisive(graph.tensors.size());
  Mark(graph.outputs, is_decisive);
  for (auto op = graph.operators.rbegin(); op != graph.operators.rend(); ++op) {
    const OpDescription* description = FindDescription(op->code);
    bool decides = description == nullptr || description->ranks_input;
    if (!decides && !description->has_weights()) {
      const auto computed = std::ranges::count_if(
          InputsWithRole(*op, Role::kData),
          [&](TensorId id) { return !graph.tensors[id].is_constant(); });
      // A sum of branches leads back into the body of the network.
      decides = (computed == 1 || description->shares_scale()) &&
                AnyMarked(op->outputs, is_decisive);
    }
    if (decides) Mark(op->inputs, is_decisive);
  }
  return is_decisive;
}

class Chooser {
 public:
  Chooser(const Subgraph& graph, const RangeOptions& options)
      : graph_(graph),
        options_(options),
        uses_(graph),
        is_decisive_(FindDecisive(graph)),
        is_head_(FindHead(graph)),
        ranges_(graph.tensors.size()) {}

  void TakeStatistics(int subgraph, TensorId id, const TensorStatistics& seen) {
    TensorRange& range = ranges_[id];
    range.has_sentinel = seen.has_sentinel;
    range.is_pinned = seen.pinned.has_value();
    range.observed = seen.pinned.value_or(seen.range(options_.ignored_samples));
    if (range.observed.empty()) range.observed = {0, 0};
    range.chosen = range.observed;
    for (size_t c = 0; is_head_[id] && c < seen.channels.size(); ++c) {
      range.column_widths.push_back(seen.channels[c].width());
    }
    if (range.is_pinned) return;
    const bool is_auto = options_.estimator == Estimator::kAuto;
    if (is_auto && options_.steps <= 255) {
      range.chosen = range.chosen.ClampedTo(ResponsiveRange(graph_, uses_, id));
    }
    if (is_auto &&
        (!options_.clips || is_decisive_[id] || IsRecurrentState(id))) {
      return;
    }
    const auto fitted = options_.fitted.find({subgraph, id});
    range.chosen = is_auto && fitted != options_.fitted.end()
                       ? fitted->second
                       : EstimateRange(seen.histogram, range.chosen,
                                       options_.estimator, options_.steps);
  }

  GraphRanges Finish() && {
    for (TensorId id = 0; id < std::ssize(ranges_); ++id) {
      if (!ranges_[id].is_known() && !graph_.tensors[id].is_constant()) {
        Assume(id, graph_.tensors[id].stored_range);
      }
    }
    for (const Operator& op : graph_.operators) TakeCast(op);
    for (const Operator& op : graph_.operators) {
      const bool is_known = FindDescription(op.code) != nullptr;
      for (const TensorId id :
           is_known ? InputsWithRole(op, Role::kData) : op.inputs) {
        MeasureConstant(id);
      }
      Propagate(op);
    }
    for (const TensorId id : graph_.outputs) MeasureConstant(id);
    TrimMasks(graph_, ranges_);
    return std::move(ranges_);
  }

 private:
  void Assume(TensorId id, const Range& range) {
    ranges_[id].chosen = ranges_[id].observed = range;
  }

  // A recurrence would carry a clipping error on from step to step.
  bool IsRecurrentState(TensorId id) const {
    const Operator* op = Producer(graph_, uses_, id);
    return op == nullptr ? graph_.tensors[id].is_variable
                         : !InputsWithRole(*op, Role::kState).empty();
  }

  void TakeCast(const Operator& op) {
    const bool quantizes = op.code == OpCode::QUANTIZE;
    if (!quantizes && op.code != OpCode::DEQUANTIZE) return;
    const TensorId real = quantizes ? op.inputs[0] : op.outputs[0];
    const auto& type =
        graph_.tensors[quantizes ? op.outputs[0] : op.inputs[0]].quantization;
    if (!type || type->axis() || !graph_.tensors[real].is_float()) return;
    // The user's own range stands, and the cast then requantizes.
    if (ranges_[real].is_given()) return;
    // Others may need the values that the cast clips.
    if (quantizes && uses_.sole_consumer(real) == Uses::kNone &&
        ranges_[real].is_known()) {
      return;
    }
    ranges_[real] = {type->range(), type->range(), true, type};
  }

  void MeasureConstant(TensorId id) {
    if (!IsFloatConstant(graph_, id) || ranges_[id].is_known()) return;
    const Tensor& constant = graph_.tensors[id];
    const Extremes extremes = FindExtremes(constant.values<float>());
    if (!extremes.has_nan) {
      Assume(id, extremes.range.empty() ? Range{0, 0} : extremes.range);
    }
    ranges_[id].has_sentinel = extremes.has_sentinel;
    if (constant.grid && !constant.grid->axis()) {
      ranges_[id].cast_type = constant.grid;
    }
  }

  // Without data, some operators' outputs still follow from their inputs.
  void Propagate(const Operator& op) {
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr || ranges_[op.outputs[0]].is_known()) return;
    Range range;
    for (const TensorId id : InputsWithRole(op, Role::kData)) {
      if (!ranges_[id].is_known()) return;
      range = range.Union(ranges_[id].chosen);
    }
    if (description->scale_rule == ScaleRule::kFixed) {
      range = FixedOutputType(*description, StorageType::Int8())->range();
    } else if (op.code == OpCode::RELU || op.code == OpCode::RELU6) {
      range = range.ClampedTo(description->responsive_range);
    } else if (!description->shares_scale()) {
      return;
    }
    for (const TensorId id : op.outputs) {
      if (!ranges_[id].is_known()) Assume(id, range);
    }
  }

  const Subgraph& graph_;
  const RangeOptions& options_;
  Uses uses_;
  std::vector<bool> is_decisive_;
  std::vector<bool> is_head_;
  GraphRanges ranges_;
};

}  // namespace

GraphRanges ChooseRanges(const Model& model, int subgraph,
                         const Calibration& calibration,
                         const RangeOptions& options) {
  Chooser chooser(model.subgraphs[subgraph], options);
  const std::vector<TensorKey> keys = TensorKeys(model, subgraph);
  for (TensorId id = 0; id < std::ssize(keys); ++id) {
    const auto seen = calibration.tensors.find(keys[id]);
    if (seen != calibration.tensors.end()) {
      chooser.TakeStatistics(subgraph, id, seen->second);
    }
  }
  return std::move(chooser).Finish();
}

bool BringsRanges(const Model& model) {
  for (const Subgraph& graph : model.subgraphs) {
    for (const Operator& op : graph.operators) {
      if (op.code == OpCode::QUANTIZE) return true;
      for (const TensorId id : op.outputs) {
        const Tensor& output = graph.tensors[id];
        if (output.is_float() && !output.stored_range.empty()) return true;
      }
    }
  }
  return false;
}

}  // namespace qcast
