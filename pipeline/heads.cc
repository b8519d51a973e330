#include "pipeline/heads.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "improve/precision/levels.h"
#include "ir/head.h"
#include "ir/match.h"
#include "ir/op_description.h"
#include "ir/walk.h"

namespace qcast {
namespace {

// Over this span, an 8-bit step moves a probability of a half by 0.03.
constexpr float kCoarseSpan = 32;
// Over this one it errs more than the layers before it usually do, which is
// worth giving up the lowest scores for.
constexpr float kRuinousSpan = 128;
// Of probabilities from one in 160,000.
constexpr Range kUsefulLogits = {-12, 12};

// Null if calibration has nothing on the tensor, or it is pinned.
TensorStatistics* Unpinned(int subgraph, TensorId id, Candidate& candidate) {
  auto& tensors = candidate.calibration.tensors;
  const auto found = tensors.find(TensorKeys(candidate.model, subgraph)[id]);
  return found == tensors.end() || found->second.pinned ? nullptr
                                                        : &found->second;
}

absl::Status PinOutputByFlag(const ForInput<Range>& flag,
                             Candidate& candidate) {
  std::set<std::string> names;
  bool is_found = false;
  for (const EntryPoint& entry : EntryPoints(candidate.model)) {
    const Subgraph& graph = candidate.model.subgraphs[entry.subgraph];
    names.insert(entry.outputs.begin(), entry.outputs.end());
    const int position =
        flag.input.empty() && entry.outputs.size() == 1
            ? 0
            : FindPort(flag.input, entry.outputs, graph, graph.outputs);
    if (position < 0) continue;
    const TensorId id = graph.outputs[position];
    if (!graph.tensors[id].is_float() ||
        !CalibratedType::Create(flag.value).ok() ||
        flag.value.min == flag.value.max) {
      return UsageError(
          "--output-range needs a float output, and finite numbers with LO "
          "below HI");
    }
    candidate.calibration
        .tensors[TensorKeys(candidate.model, entry.subgraph)[id]]
        .pinned = flag.value;
    is_found = true;
  }
  if (is_found) return absl::OkStatus();
  return UsageError(
      "--output-range needs OUTPUT= to name one of the model's outputs: ",
      absl::StrJoin(names, ", "));
}

// Does nothing, and returns false, if some operator has no wider form.
bool Widen(int subgraph, const std::vector<const Operator*>& operators,
           const char* reason, PlanOptions& options) {
  Overrides overrides;
  for (const Operator* op : operators) {
    const std::optional<Level> level = FirstLevel(op->code, options);
    if (!level) return false;
    overrides[{subgraph, op->outputs[0]}] = {*level, reason};
  }
  options.overrides.merge(overrides);
  return true;
}

// Training pushes the logits of what is absent ever further down, while those
// of what is there stay near zero.
bool LooksLikeScores(const Range& seen) {
  return seen.width() > kCoarseSpan && -seen.min > 4 * seen.max;
}

// Whether another output has a box for each of its anchors.
bool HasBoxes(const Subgraph& graph, TensorId scores) {
  const Shape& own = graph.tensors[scores].shape;
  return std::ranges::any_of(graph.outputs, [&](TensorId id) {
    const Shape& other = graph.tensors[id].shape;
    return id != scores && own.size() > 2 && other.size() == own.size() &&
           other.back() >= 4 &&
           std::equal(own.begin(), own.end() - 1, other.begin());
  });
}

// The operators from a head's logits to its boxes, apart from those that only
// move values and the last sigmoids, which make the scores.
std::vector<const Operator*> BoxOperators(const Subgraph& graph,
                                          const Head& head) {
  const Uses uses(graph);
  const auto moves = [](const Operator& op) {
    const OpDescription* description = FindDescription(op.code);
    return description != nullptr &&
           description->scale_rule == ScaleRule::kSelects;
  };
  std::vector<const Operator*> operators = head.rest;
  std::erase_if(operators, [&](const Operator* op) {
    return moves(*op) ||
           (op->code == OpCode::LOGISTIC &&
            std::ranges::all_of(uses.consumers(op->outputs[0]), [&](int next) {
              return moves(graph.operators[next]);
            }));
  });
  return operators;
}

// Whether it adds the place of each cell or anchor.
bool AddsGrid(const Subgraph& graph, const Head& head) {
  constexpr int64_t kLeastPlaces = 16;
  return std::ranges::any_of(head.rest, [&](const Operator* op) {
    const auto match = MatchConstantOperand(graph, *op);
    return op->code == OpCode::ADD && match &&
           graph.tensors[match->constant].num_elements() >= 2 * kLeastPlaces;
  });
}

void SettleBoxes(int subgraph, TensorId id, const std::string& name,
                 const Head& head, Candidate& candidate,
                 std::vector<std::string>& warnings) {
  const Subgraph& graph = candidate.model.subgraphs[subgraph];
  PlanOptions& options = candidate.options;
  const bool is_narrow = options.io && options.io->bits() == 8;
  if (options.integer_only()) {
    Widen(subgraph, is_narrow ? BoxOperators(graph, head) : head.rest,
          "a box is to be rounded only once", options);
  }
  // Boxes in shares of the picture may stick out of it a little. Without that
  // part they fit the scale of the scores, which then need no second rounding.
  constexpr Range kNearUnit = {-0.05F, 1.5F};
  TensorStatistics* seen = Unpinned(subgraph, id, candidate);
  if (seen == nullptr || !is_narrow || !AddsGrid(graph, head) ||
      kNearUnit.Union(seen->range()) != kNearUnit || seen->range().max <= 1)
    return;
  seen->pinned = Range{0, 255.0F / 256};
  warnings.push_back(
      absl::StrFormat("output '%s' reaches %.2f. As boxes in shares of the "
                      "picture, it now ends "
                      "at 1; change that with --output-range %s=LO,HI.",
                      name, seen->range().max, name));
}

void SettleScores(int subgraph, TensorId id, const std::string& name,
                  const Head& head, Candidate& candidate,
                  std::vector<std::string>& warnings) {
  const Subgraph& graph = candidate.model.subgraphs[subgraph];
  PlanOptions& options = candidate.options;
  TensorStatistics* statistics = Unpinned(subgraph, id, candidate);
  if (statistics == nullptr) return;
  const Range seen = statistics->range();
  if (!LooksLikeScores(seen)) return;
  std::vector<const Operator*> all = head.layers;
  std::ranges::copy(head.rest, std::back_inserter(all));
  if (options.io.value_or(StorageType::Int16()).bits() > 8 &&
      Widen(subgraph, all, "scores need fine steps near their threshold",
            options))
    return;
  if (seen.width() > kRuinousSpan) {
    // Any other output might be in decibels, and need all of its range.
    const bool is_detector = HasBoxes(graph, id);
    if (is_detector)
      statistics->pinned =
          Range{seen.min, 2 * std::max(seen.max, 1.0F)}.ClampedTo(
              kUsefulLogits);
    warnings.push_back(absl::StrFormat(
        "output '%s' reaches down to %.0f, too far for 8 bits to hold a "
        "threshold. %s --output-range %s=LO,HI.",
        name, seen.min,
        is_detector ? "As a detector's scores, it now ends at -12; change that "
                      "with"
                    : "If it holds logits, give",
        name));
  }
}

}  // namespace

absl::Status SettleHeads(const std::vector<ForInput<Range>>& output_ranges,
                         Candidate& candidate,
                         std::vector<std::string>& warnings) {
  for (const ForInput<Range>& flag : output_ranges)
    QCAST_RETURN_IF_ERROR(PinOutputByFlag(flag, candidate));
  if (candidate.options.recipe != nullptr ||
      candidate.options.activations.bits() > 8)
    return absl::OkStatus();
  for (const EntryPoint& entry : EntryPoints(candidate.model)) {
    const Subgraph& graph = candidate.model.subgraphs[entry.subgraph];
    for (size_t i = 0; i < entry.outputs.size(); ++i) {
      const Head head = FindHeadOf(graph, graph.outputs[i]);
      if (head.only_moves()) {
        SettleScores(entry.subgraph, graph.outputs[i], entry.outputs[i], head,
                     candidate, warnings);
      } else if (head.decodes) {
        SettleBoxes(entry.subgraph, graph.outputs[i], entry.outputs[i], head,
                    candidate, warnings);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
