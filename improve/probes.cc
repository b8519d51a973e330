#include "improve/probes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "data/text/decoder.h"
#include "evaluate/cut.h"
#include "improve/split.h"
#include "ir/head.h"
#include "ir/op_description.h"
#include "ir/responsive.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

// Beyond this a sigmoid is within half a step of 0 or 1.
constexpr float kLargestLogit = 6;
constexpr Range kOfSigmoid = {-kLargestLogit, kLargestLogit};
constexpr WorkLimit kToBlame = {1e10, 16};
constexpr size_t kMostToBlame = 64;

Tensor Clamped(Tensor tensor, const Range& limits) {
  if (limits == Range::All()) return tensor;
  const auto given = tensor.values<float>();
  std::vector<float> values(given.begin(), given.end());
  for (float& value : values) value = limits.Clamp(value);
  tensor.data = Buffer::Own(std::move(values));
  return tensor;
}

// Leaves out of logits what a softmax cannot see.
Tensor Centred(Tensor logits) {
  if (logits.rank() == 0 || logits.num_elements() == 0) return logits;
  const auto given = logits.values<float>();
  std::vector<float> values(given.begin(), given.end());
  const size_t width = logits.shape.back();
  for (size_t start = 0; start < values.size(); start += width) {
    const std::span<float> row(&values[start], width);
    // Masked logits are as good as any others that are far below the top.
    const float floor = std::ranges::max(row) - 10 * kLargestLogit;
    for (float& value : row) value = std::max(value, floor);
    const float mean =
        std::reduce(row.begin(), row.end()) / static_cast<float>(width);
    for (float& value : row) value -= mean;
  }
  logits.data = Buffer::Own(std::move(values));
  return logits;
}

}  // namespace

OutputView WithinPins(const Candidate& candidate, int subgraph) {
  const std::vector<TensorId>& outputs =
      candidate.model.subgraphs[subgraph].outputs;
  if (LastResults(candidate.model, subgraph) != outputs) return {};
  std::vector<Range> limits;
  limits.reserve(outputs.size());
  for (const TensorId id : outputs)
    limits.push_back(candidate.Wanted(subgraph, id));
  return [limits](size_t output, Tensor values) {
    return Clamped(std::move(values), limits[output]);
  };
}

Probes::Probes(const Candidate& candidate, int subgraph, Kind kind)
    : subgraph_(subgraph) {
  const Model& model = candidate.model;
  const Subgraph& graph = model.subgraphs[subgraph];
  // Its signatures have to go on handing each other their caches.
  if (const auto decoder = Decoder::Find(model);
      decoder.ok() && decoder->decode.point.subgraph == subgraph) {
    keeps_ports_ = true;
    ids_ = graph.outputs;
    views_.resize(ids_.size(), {Range::All()});
    return;
  }
  const Uses uses(graph);
  for (TensorId id : LastResults(model, subgraph)) {
    // Decoded, the boxes of the coarsest grid would hold all the error.
    if (const Head head = FindHeadOf(graph, id);
        kind == Kind::kLogits && head.decodes) {
      detects_ = true;
      for (const Operator* layer : head.layers) {
        const TensorId logits = layer->outputs[0];
        if (std::ranges::count(ids_, logits) > 0) continue;
        ids_.push_back(logits);
        views_.push_back({ResponsiveRange(graph, uses, logits) == Range::All()
                              ? Range::All()
                              : kOfSigmoid});
      }
      continue;
    }
    const Operator* op = Maker(graph, uses, id);
    const OpDescription* description =
        op != nullptr ? FindDescription(op->code) : nullptr;
    const bool takes_logits =
        description != nullptr &&
        (kind == Kind::kLogits || !graph.tensors[id].is_float()) &&
        (description->ranks_input || op->code == OpCode::LOGISTIC) &&
        uses.producer(op->inputs[0]) != Uses::kNone;
    if (takes_logits) id = op->inputs[0];
    if (!graph.tensors[id].is_float() || graph.tensors[id].is_constant())
      continue;
    ids_.push_back(id);
    const bool is_sigmoid = takes_logits && op->code == OpCode::LOGISTIC;
    views_.push_back({is_sigmoid ? kOfSigmoid : candidate.Wanted(subgraph, id),
                      takes_logits && !is_sigmoid});
  }
}

Evaluator Probes::MakeEvaluator(Model model, const RunOptions& run) const {
  if (!keeps_ports_) SetOutputs(ids_, subgraph_, model);
  DropUnrunnable(model, subgraph_);
  return {std::move(model), subgraph_, run,
          [views = views_](size_t output, Tensor values) {
            return views[output].is_ranked
                       ? Centred(std::move(values))
                       : Clamped(std::move(values), views[output].limits);
          }};
}

absl::StatusOr<Model> Probes::Build(const Candidate& candidate) const {
  QCAST_ASSIGN_OR_RETURN(Planned planned, PlanCandidate(candidate));
  if (!keeps_ports_) {
    SetOutputs(ids_, subgraph_, planned.model);
    planned.plan.subgraphs[subgraph_].outputs.clear();
  }
  QCAST_ASSIGN_OR_RETURN(Model model, CarryOut(std::move(planned)));
  QCAST_RETURN_IF_ERROR(MakeRunnable(model));
  DropUnrunnable(model, subgraph_);
  return model;
}

absl::StatusOr<std::vector<Comparison::Layer>> Probes::FindBlame(
    Candidate candidate, std::vector<Sample> samples,
    const RunOptions& run) const {
  if (!samples.empty() && samples[0].is_text())
    return std::vector<Comparison::Layer>();
  // Names pair the tensors, and a model's own may be empty or repeated.
  candidate.scales.clear();
  // Shifts would count against the layers that make up for others.
  const bool is_centred = !std::exchange(candidate.shifts, {}).empty() ||
                          !candidate.shift_samples.empty();
  Subgraph& graph = candidate.model.subgraphs[subgraph_];
  for (Operator& op : graph.operators) InheritNames(graph, Operator(op), op);
  for (size_t id = 0; id < graph.tensors.size(); ++id)
    absl::StrAppend(&graph.tensors[id].name, "#", id);
  QCAST_ASSIGN_OR_RETURN(Model model, Build(candidate));
  samples.resize(std::min(samples.size(), kMostToBlame));
  samples = Affordable(candidate.model, std::move(samples), kToBlame);
  QCAST_ASSIGN_OR_RETURN(const Comparison comparison,
                         MakeEvaluator(std::move(candidate.model), run)
                             .OnSamples(std::move(model), std::move(samples),
                                        {.with_layers = true,
                                         .shows_progress = false,
                                         .is_centred = is_centred}));
  return comparison.layers;
}

absl::StatusOr<Sensitivities> Probes::Sense(Model model,
                                            const std::vector<Sample>& samples,
                                            const Comparison& any,
                                            const Thresholds& thresholds,
                                            int threads) const {
  SetOutputs(ids_, subgraph_, model);
  DropUnrunnable(model, subgraph_);
  const auto seed = [&](size_t output, const Array& values,
                        std::mt19937& random) {
    // The mean of the outputs' ratios, on an average sample.
    const double signal = any.outputs[output].error.signal *
                          static_cast<double>(ids_.size()) /
                          static_cast<double>(any.samples);
    Array gradient = OutputGradient(values, signal, random);
    for (size_t i = 0; i < values.floats().size(); ++i) {
      const float value = values.floats()[i];
      if (views_[output].limits.Clamp(value) != value) gradient.floats()[i] = 0;
    }
    return gradient;
  };
  return MeasureSensitivities(Program(std::move(model), Device::kCpu), samples,
                              seed, thresholds, threads);
}

}  // namespace qcast
