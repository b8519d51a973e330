#include "improve/equalize/transform.h"

#include <algorithm>
#include <map>

#include "calibrate/calibrator.h"
#include "improve/equalize/free_channels.h"
#include "improve/precision/levels.h"
#include "ir/match.h"
#include "rewrite/passes.h"

namespace qcast {
namespace {

class Transformer {
 public:
  explicit Transformer(const TransformContext& context)
      : context_(context),
        result_{context.candidate, context.subgraph},
        candidate_(result_.candidate),
        graph_(candidate_.model.subgraphs[context.subgraph]),
        sizes_(context.sizes),
        sensitivities_(context.sensitivities) {
    rules_.fixed.insert(context.probes.begin(), context.probes.end());
    const GraphRanges& ranges = candidate_.ranges[context.subgraph];
    for (TensorId id = 0; id < std::ssize(ranges); ++id) {
      if (ranges[id].is_pinned || ranges[id].is_mask) rules_.fixed.insert(id);
    }
    for (size_t index = 0; index < graph_.operators.size(); ++index) {
      const std::vector<TensorId>& outputs = graph_.operators[index].outputs;
      if (is_static() && !outputs.empty() &&
          context.plan.operators[index].precision != Precision::kInteger) {
        rules_.wide.insert(outputs[0]);
      }
    }
  }

  void Widen(const Overrides& wide) {
    if (wide.empty()) return;
    const auto first_new = static_cast<TensorId>(graph_.tensors.size());
    if (candidate_.options.integer_only())
      SplitSquaredDifference(
          graph_, {.for_int16 = true, .target = candidate_.options.target});
    for (const Operator& op : graph_.operators) {
      if (!op.outputs.empty() &&
          (op.outputs[0] >= first_new ||
           wide.contains({context_.subgraph, op.outputs[0]})))
        RaiseOperator(op.code, op.outputs[0]);
    }
  }

  void Equalize(const TransformOptions& options) {
    SplitGates(options.gates, graph_);
    for (const TensorId id : options.gates) rules_.wide.erase(id);
    const auto find_classes = [&] {
      sizes_.resize(graph_.tensors.size());
      sensitivities_.resize(graph_.tensors.size());
      return FindChannelClasses(candidate_.model, context_.subgraph, rules_);
    };
    if (has_wide_body_) PoolBounds(graph_, sizes_);
    if (has_wide_body_ && options.noise.equalizes && options.adds_scalers &&
        FirstLevel(OpCode::MUL, candidate_.options)) {
      for (const auto [input, result] :
           AddScalers(find_classes(), rules_, sizes_, graph_)) {
        RaiseOperator(OpCode::MUL, result);
        sizes_.resize(graph_.tensors.size());
        sensitivities_.resize(graph_.tensors.size());
        sizes_[result] = sizes_[input];
        sensitivities_[result] = sensitivities_[input];
      }
    }
    const ChannelClasses classes = find_classes();
    LeastNoise least = MinimizeNoise(
        {graph_, classes, sizes_, sensitivities_, Narrow()}, options.noise);
    ApplyFactors(classes, least.factors, graph_);
    for (const Operator& op : graph_.operators) {
      for (const TensorId id : op.outputs) {
        if (least.ranges[id].empty()) continue;
        candidate_.range_options.fitted[{context_.subgraph, id}] =
            least.ranges[id];
      }
    }
    result_.factors = std::move(least.factors);
    result_.noise = std::move(least.noise);
  }

  Transformed Finish() && {
    const size_t first_new =
        context_.candidate.model.subgraphs[context_.subgraph].tensors.size();
    const std::vector<TensorKey> keys =
        TensorKeys(candidate_.model, context_.subgraph);
    result_.factors.resize(graph_.tensors.size());
    for (const Operator& op : graph_.operators) {
      for (const TensorId id : op.outputs) {
        const std::vector<float>& factors = result_.factors[id];
        const bool is_new = static_cast<size_t>(id) >= first_new;
        if (is_new ? !graph_.tensors[id].stored_range.empty() : factors.empty())
          continue;
        result_.changed.insert(id);
        candidate_.calibration.tensors[keys[id]] = Extremes(id);
        if (!is_new) Record(keys[id], factors);
      }
    }
    return std::move(result_);
  }

 private:
  bool is_static() const { return candidate_.options.mode == Mode::kStatic; }

  void RaiseOperator(OpCode code, TensorId result) {
    const std::optional<Level> level = FirstLevel(code, candidate_.options);
    if (!level) return;
    candidate_.options.overrides[{context_.subgraph, result}] = {
        *level,
        "between matrix products, 8 bits would lose the small channels"};
    rules_.wide.insert(result);
  }

  std::set<TensorId> Narrow() const {
    std::set<TensorId> narrow;
    for (const Operator& op : graph_.operators) {
      if (op.outputs.empty() || rules_.wide.contains(op.outputs[0])) continue;
      narrow.insert(op.inputs.begin(), op.inputs.end());
      narrow.insert(op.outputs.begin(), op.outputs.end());
    }
    return narrow;
  }

  // What the samples that are not run again have shown of a changed tensor.
  TensorStatistics Extremes(TensorId id) const {
    TensorStatistics statistics;
    if (id >= std::ssize(sizes_)) return statistics;
    const std::vector<float>& factors = result_.factors[id];
    std::vector<float> ends;
    for (size_t c = 0; c < sizes_[id].size(); ++c) {
      const float factor = factors.empty() ? 1 : factors[c];
      ends.push_back(factor * sizes_[id][c].extremes.min);
      ends.push_back(factor * sizes_[id][c].extremes.max);
    }
    statistics.Observe(ends, kUnknownSample,
                       /*with_histogram=*/candidate_.range_options.estimator !=
                           Estimator::kAuto);
    return statistics;
  }

  void Record(const TensorKey& key, const std::vector<float>& factors) {
    const auto [record, is_new] =
        records_.emplace(factors, candidate_.scales.size());
    if (is_new) candidate_.scales.push_back({.factors = factors});
    candidate_.scales[record->second].tensors.push_back(
        ScaledTensorName(key.subgraph, key.name));
  }

  const TransformContext& context_;
  Transformed result_;
  Candidate& candidate_;
  Subgraph& graph_;
  ChannelSizes sizes_;
  Sensitivities sensitivities_;
  ChannelRules rules_;
  std::map<std::vector<float>, size_t> records_;  // Places in the scales.
  // Only a model with norms or the like in its body is worth more operators.
  bool has_wide_body_ = HasHazardInBody(graph_, context_.plan);
};

}  // namespace

Transformed Transform(const TransformContext& context,
                      const TransformOptions& options) {
  Transformer transformer(context);
  transformer.Widen(options.wide);
  transformer.Equalize(options);
  return std::move(transformer).Finish();
}

absl::Status ObserveChanges(Transformed& transformed,
                            std::vector<Sample> samples, int threads) {
  Candidate& candidate = transformed.candidate;
  // The others need no more than the channels have shown.
  const Estimator estimator = candidate.range_options.estimator;
  const bool needs_values =
      (estimator != Estimator::kAuto && estimator != Estimator::kMinMax) ||
      std::ranges::any_of(transformed.changed, [&](TensorId id) {
        return transformed.factors[id].empty();
      });
  if (needs_values && !transformed.changed.empty() && !samples.empty() &&
      candidate.options.mode == Mode::kStatic) {
    CalibratorOptions options = {
        .with_histograms = estimator != Estimator::kMinMax,
        .max_reservoir_samples = 0,
        .parallel = {.threads = threads},
        .only = transformed.changed};
    SampleList list(std::move(samples));
    QCAST_ASSIGN_OR_RETURN(
        const Calibration seen,
        Observe(Program(candidate.model, Device::kCpu), list, options));
    for (const auto& [key, statistics] : seen.tensors) {
      candidate.calibration.tensors[key].Merge(statistics);
    }
  }
  candidate.ChooseRanges(transformed.subgraph);
  return absl::OkStatus();
}

}  // namespace qcast
