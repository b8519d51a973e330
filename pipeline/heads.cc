#include "pipeline/heads.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "improve/precision/levels.h"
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

TensorStatistics& StatisticsOf(int subgraph, TensorId id,
                               Candidate& candidate) {
  return candidate.calibration
      .tensors[TensorKeys(candidate.model, subgraph)[id]];
}

absl::Status PinByFlag(const ForInput<Range>& flag, Candidate& candidate) {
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
    StatisticsOf(entry.subgraph, id, candidate).pinned = flag.value;
    is_found = true;
  }
  if (is_found) return absl::OkStatus();
  return UsageError(
      "--output-range needs OUTPUT= to name one of the model's outputs: ",
      absl::StrJoin(names, ", "));
}

// The layers that make an output, and the operators that move their results
// there. None unless all of it comes from layers without an activation.
std::vector<const Operator*> FindLinearHead(const Subgraph& graph,
                                            TensorId output) {
  const Uses uses(graph);
  std::vector<const Operator*> head;
  for (std::vector open = {output}; !open.empty();) {
    const Operator* op = Producer(graph, uses, open.back());
    open.pop_back();
    const OpDescription* description =
        op != nullptr ? FindDescription(op->code) : nullptr;
    if (description == nullptr || op->has_activation()) return {};
    if (std::ranges::count(head, op) > 0) continue;
    head.push_back(op);
    if (description->is_layer()) continue;
    if (description->scale_rule != ScaleRule::kSelects) return {};
    std::ranges::copy(InputsWithRole(*op, Role::kData),
                      std::back_inserter(open));
  }
  return head;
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

void SettleScores(int subgraph, TensorId id, const std::string& name,
                  Candidate& candidate, std::vector<std::string>& warnings) {
  const Subgraph& graph = candidate.model.subgraphs[subgraph];
  PlanOptions& options = candidate.options;
  const auto found = candidate.calibration.tensors.find(
      TensorKeys(candidate.model, subgraph)[id]);
  if (found == candidate.calibration.tensors.end() || found->second.pinned)
    return;
  const Range seen = found->second.range();
  const std::vector<const Operator*> head = FindLinearHead(graph, id);
  if (!LooksLikeScores(seen) || head.empty()) return;
  if (options.io.value_or(StorageType::Int16()).bits() > 8 &&
      std::ranges::all_of(head, [&](const Operator* op) {
        return FirstLevel(op->code, options).has_value();
      })) {
    for (const Operator* op : head) {
      options.overrides[{subgraph, op->outputs[0]}] = {
          *FirstLevel(op->code, options),
          "scores need fine steps near their threshold"};
    }
  } else if (seen.width() > kRuinousSpan) {
    // Any other output might be in decibels, and need all of its range.
    const bool is_detector = HasBoxes(graph, id);
    if (is_detector)
      found->second.pinned =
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
    QCAST_RETURN_IF_ERROR(PinByFlag(flag, candidate));
  if (candidate.options.recipe != nullptr ||
      candidate.options.activations.bits() > 8)
    return absl::OkStatus();
  for (const EntryPoint& entry : EntryPoints(candidate.model)) {
    const Subgraph& graph = candidate.model.subgraphs[entry.subgraph];
    for (size_t i = 0; i < entry.outputs.size(); ++i) {
      SettleScores(entry.subgraph, graph.outputs[i], entry.outputs[i],
                   candidate, warnings);
    }
  }
  return absl::OkStatus();
}

}  // namespace qcast
