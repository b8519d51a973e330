#include "rewrite/masks.h"

#include <algorithm>
#include <map>
#include <optional>

#include "ir/match.h"

namespace qcast {
namespace {

// So far below the real logits, a masked place gets a share under 1e-5.
constexpr float kMargin = 12;

// The masked logits of one operator, traced back to where they come from.
class Tracer {
 public:
  Tracer(const Subgraph& graph, const Uses& uses, GraphRanges& ranges)
      : graph_(graph), uses_(uses), ranges_(ranges) {}

  void Trim(TensorId logits, float margin) {
    if (!IsHuge(logits, true)) return;
    const Range real = Trace(logits, true);
    if (!is_understood_ || real.empty()) return;
    const float floor = real.min - margin;
    // Added to the highest logit, a mask must still reach the floor.
    const float depth = Range{floor, real.max}.width();
    for (TensorId id = logits; huge_.erase(id) > 0;) {
      Cut(id, {floor, std::max(ranges_[id].observed.max, floor)});
      if (const std::vector<TensorId> sources = Sources(id);
          sources.size() == 1) {
        id = sources[0];
      }
    }
    for (const auto& [id, is_negative] : huge_) {
      const Range seen = ranges_[id].observed.Union({0, 0});
      Cut(id, is_negative ? Range{-depth, seen.max} : Range{seen.min, depth});
    }
  }

 private:
  // Whether it has huge values, and only of that sign.
  bool IsHuge(TensorId id, bool is_negative) const {
    const TensorRange& range = ranges_[id];
    const bool reaches_down = range.observed.min < -kMaskMagnitude;
    const bool reaches_up = range.observed.max > kMaskMagnitude;
    return range.is_known() && !(is_negative ? reaches_up : reaches_down) &&
           (range.has_sentinel || reaches_down || reaches_up);
  }

  std::vector<TensorId> Sources(TensorId id) const {
    const int producer = uses_.producer(id);
    if (producer == Uses::kNone) return {};
    return InputsWithRole(graph_.operators[producer], Role::kData);
  }

  // The range of the real logits in a tensor; empty if it is only a mask.
  Range Trace(TensorId id, bool is_negative) {
    if (!IsHuge(id, is_negative)) {
      is_understood_ =
          is_understood_ && ranges_[id].is_known() && !IsHuge(id, !is_negative);
      return graph_.tensors[id].is_constant() ? Range() : ranges_[id].observed;
    }
    const int producer = uses_.producer(id);
    if (!huge_.emplace(id, is_negative).second || producer == Uses::kNone) {
      return {};
    }
    const Operator& op = graph_.operators[producer];
    const OpDescription* description = FindDescription(op.code);
    if (op.code == OpCode::ADD || op.code == OpCode::SUB) {
      return TraceSum(op, is_negative);
    }
    if (op.code == OpCode::MUL) {
      TraceProduct(op, is_negative);
      return {};
    }
    is_understood_ = is_understood_ && description != nullptr &&
                     description->scale_rule == ScaleRule::kSelects;
    Range real;
    for (const TensorId source : Sources(id)) {
      real = real.Union(Trace(source, is_negative));
    }
    return real;
  }

  Range TraceSum(const Operator& op, bool is_negative) {
    const bool subtracts = op.code == OpCode::SUB;
    const Range first = Trace(op.inputs[0], is_negative);
    Range second = Trace(op.inputs[1], is_negative != subtracts);
    if (subtracts) second = {-second.max, -second.min};
    if (first.empty() || second.empty()) return first.Union(second);
    return {first.min + second.min, first.max + second.max};
  }

  // A huge number times a switch, such as 1 - m or m - 1.
  void TraceProduct(const Operator& op, bool is_negative) {
    for (const int side : {0, 1}) {
      const Range switched = ranges_[op.inputs[side]].observed;
      const bool flips = switched == Range{-1, 0};
      const TensorId factor = op.inputs[1 - side];
      if ((flips || switched == Range{0, 1}) &&
          IsHuge(factor, is_negative != flips) &&
          Trace(factor, is_negative != flips).empty()) {
        return;
      }
    }
    is_understood_ = false;
  }

  void Cut(TensorId id, const Range& needed) {
    TensorRange& range = ranges_[id];
    if (range.is_pinned) return;
    // One mask may serve several layers.
    range.chosen = range.is_mask ? needed.Union(range.chosen) : needed;
    range.is_mask = true;
  }

  const Subgraph& graph_;
  const Uses& uses_;
  GraphRanges& ranges_;
  std::map<TensorId, bool> huge_;  // Whether its huge values are negative.
  bool is_understood_ = true;
};

}  // namespace

void TrimMasks(const Subgraph& graph, GraphRanges& ranges) {
  const Uses uses(graph);
  for (const Operator& op : graph.operators) {
    if (op.code != OpCode::SOFTMAX && op.code != OpCode::ARG_MAX &&
        op.code != OpCode::REDUCE_MAX) {
      continue;
    }
    const float beta = op.code == OpCode::SOFTMAX
                           ? std::clamp(op.attributes.beta, 1e-3F, 1.0F)
                           : 1;
    Tracer(graph, uses, ranges).Trim(op.inputs[0], kMargin / beta);
  }
}

}  // namespace qcast
