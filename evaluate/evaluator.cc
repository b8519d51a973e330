#include "evaluate/evaluator.h"

#include <algorithm>
#include <list>

#include "base/interrupt.h"
#include "calibrate/calibrator.h"
#include "data/sample_runner.h"
#include "data/text/decoder.h"
#include "evaluate/blame.h"
#include "evaluate/cut.h"
#include "evaluate/layer_errors.h"
#include "evaluate/metrics/task.h"
#include "ir/convert.h"

namespace qcast {
namespace {

// For the layers' own errors and blame.
constexpr size_t kStudiedSamples = 64;

// A model that cannot be simulated is still compared, without blame.
absl::Status TakeBlame(
    const absl::StatusOr<std::vector<std::optional<Blame>>>& blame,
    int64_t samples, Comparison& comparison) {
  if (EndsJob(blame.status())) return blame.status();
  if (!blame.ok()) {
    comparison.warnings.push_back(
        absl::StrCat("blame is not measured: ", blame.status().message()));
    return absl::OkStatus();
  }
  comparison.blame_samples = samples;
  double whole = 1e-300;
  for (const std::optional<Blame>& own : *blame) {
    if (own) whole += own->weight_noise + own->rounding_noise;
  }
  // Below this the layers differ from the float ones only by their sums' order.
  constexpr double kExactDb = 110;
  for (size_t i = 0; i < blame->size(); ++i) {
    const std::optional<Blame>& own = (*blame)[i];
    if (!own) continue;
    Comparison::Layer& layer = comparison.layers[i];
    layer.own_error = own->own_error;
    if (own->own_error.sqnr_db() < kExactDb) {
      layer.weight_blame = own->weight_noise / whole;
      layer.rounding_blame = own->rounding_noise / whole;
    }
    layer.blame = layer.weight_blame + layer.rounding_blame;
  }
  return absl::OkStatus();
}

// Of a comparison of the LastResults, only the model's own outputs are figures.
void SortOutStandIns(const Model& model, int subgraph,
                     const std::vector<TensorId>& last, Comparison& check) {
  const std::vector<TensorId>& own = model.subgraphs[subgraph].outputs;
  const std::vector<std::string> names = EntryOf(model, subgraph).outputs;
  std::vector<Comparison::Output> results = std::exchange(check.outputs, {});
  // Those before them were there for the task's metric.
  results.erase(results.begin(), results.end() - std::min(std::ssize(results),
                                                          std::ssize(last)));
  for (size_t i = 0; i < own.size(); ++i) {
    const auto place = std::ranges::find(last, own[i]);
    if (place == last.end()) {
      check.unmeasured.push_back(names[i]);
    } else {
      check.outputs.emplace_back(results[place - last.begin()]).name = names[i];
    }
  }
  for (size_t i = 0; i < last.size(); ++i) {
    if (std::ranges::count(own, last[i]) == 0)
      check.stand_ins.push_back(results[i]);
  }
  check.has_first_output = !own.empty() && last[0] == own[0];
  if (check.has_first_output) return;
  check.has_classes = check.is_classifier = false;
  check.changes.clear();
  check.language.reset();
}

// A text has no other output.
absl::Status EndInLogits(Model& model) {
  QCAST_ASSIGN_OR_RETURN(const Decoder decoder, Decoder::Find(model));
  const EntryPoint& point = decoder.decode.point;
  Subgraph& graph = model.subgraphs[point.subgraph];
  graph.outputs = {graph.outputs[decoder.logits]};
  for (Signature& signature : model.signatures) {
    if (signature.subgraph == point.subgraph)
      signature.outputs = {{point.outputs[decoder.logits], 0}};
  }
  return absl::OkStatus();
}

}  // namespace

// One pass of both models over the samples.
class Evaluator::Pass {
 public:
  Pass(Evaluator& owner, Model reference, Model quantized,
       const StateOptions& state, const EvaluateOptions& options)
      : owner_(owner),
        reference_(std::move(reference), owner.run_.device, owner.run_.runtime),
        quantized_(std::move(quantized), owner.run_.device, owner.run_.runtime),
        state_(state),
        options_(options),
        has_layers_(options.with_layers && !options.is_of_texts),
        reuses_(!options.with_layers && !state.any()) {}

  absl::StatusOr<Comparison> Run(SampleStream& samples, const Labels& labels) {
    Model model = reference_.model();
    QCAST_ASSIGN_OR_RETURN(
        pairing_,
        PairPorts(model, quantized_.model(), EntryOf(model, owner_.subgraph_)));
    if (options_.is_of_texts) {
      QCAST_RETURN_IF_ERROR(EndInLogits(model));
      pairing_.outputs = {0};
    }
    const EntryPoint entry = EntryOf(model, owner_.subgraph_);
    QCAST_RETURN_IF_ERROR(reference_.schedule(entry.subgraph).obstacle);
    QCAST_RETURN_IF_ERROR(
        quantized_.schedule(pairing_.quantized_subgraph).obstacle);
    ParallelOptions parallel = {owner_.run_.parallel.threads};
    if (options_.with_layers && options_.shows_progress)
      parallel = owner_.run_.parallel;
    if (has_layers_) {
      PairTensors(model, quantized_.model(), pairing_);
      studied_ = Reservoir(ReservoirCapacity(model, kStudiedSamples));
    }
    errors_.resize(pairing_.twins.size());
    QCAST_ASSIGN_OR_RETURN(
        metrics_, MakeMetrics({model, entry, labels, options_.with_slices,
                               options_.metric, owner_.run_.data,
                               options_.with_layers, owner_.view_}));
    std::list<LayerErrors> layers;
    QCAST_RETURN_IF_ERROR(
        ForEachSample(samples, Respecting(state_, parallel), [&]() -> Worker {
          const auto reference =
              std::make_shared<SampleRunner>(reference_, state_);
          const auto quantized =
              std::make_shared<SampleRunner>(quantized_, state_);
          return
              [=, this, &own = layers.emplace_back(pairing_)](Sample sample) {
                return Add(std::move(sample), *reference, *quantized, own);
              };
        }));
    owner_.known_.merge(fresh_);
    Comparison comparison = {
        .layers = LayerErrors::Describe(model.subgraphs[entry.subgraph],
                                        pairing_, errors_, layers)};
    layers.clear();
    QCAST_RETURN_IF_ERROR(metrics_->Report(comparison));
    if (pairing_.twins.empty() || comparison.samples == 0) return comparison;
    std::vector<double> signals;
    for (const Comparison::Output& output : comparison.outputs)
      signals.push_back(output.error.signal /
                        static_cast<double>(comparison.samples));
    const std::vector<Sample> studied = studied_.samples();
    QCAST_RETURN_IF_ERROR(
        TakeBlame(FindBlame(reference_, quantized_, pairing_, studied,
                            {signals, options_.is_centred, parallel}),
                  std::ssize(studied), comparison));
    return comparison;
  }

 private:
  absl::StatusOr<Commit> Add(Sample sample, SampleRunner& reference,
                             SampleRunner& quantized, LayerErrors& layers) {
    const bool counts = !options_.counts || options_.counts(sample.index);
    if (!counts && !state_.any()) return Commit();
    Sample other = {.subgraph = pairing_.quantized_subgraph,
                    .stream = sample.stream};
    if (sample.is_text()) {
      other = sample;
    } else {
      for (const size_t input : pairing_.inputs)
        other.inputs.push_back(sample.inputs[input]);
    }
    const auto results = std::make_shared<Results>(Results{std::move(sample)});
    auto& [own, expected, actual] = *results;
    const bool is_known = reuses_ && owner_.known_.contains(own.index);
    if (is_known) {
      expected = owner_.known_.at(own.index);
    } else {
      QCAST_ASSIGN_OR_RETURN(
          expected,
          reference.Run(own, has_layers_ ? layers.OfReference() : Observer()));
      for (size_t i = 0; i < expected.size(); ++i) {
        QCAST_ASSIGN_OR_RETURN(expected[i], ToFloat32(expected[i]));
      }
    }
    std::vector<ErrorSums> errors;
    QCAST_ASSIGN_OR_RETURN(
        const std::vector<Tensor> outputs,
        At(quantized.Run(other,
                         has_layers_ ? layers.OfQuantized(errors) : Observer()),
           "the quantized model"));
    if (!counts) return Commit();
    for (size_t i = 0; i < outputs.size(); ++i) {
      QCAST_ASSIGN_OR_RETURN(actual.emplace_back(),
                             ToFloat32(outputs[pairing_.outputs[i]]));
      QCAST_REQUIRE(actual[i].num_elements() == expected[i].num_elements(),
                    "output '", expected[i].name, "' has the shapes ",
                    ToString(expected[i].shape), " and ",
                    ToString(actual[i].shape),
                    ". Give a float model and one that was made from it.");
    }
    QCAST_ASSIGN_OR_RETURN(const Commit merge, metrics_->Add(*results));
    return [=, this] {
      merge();
      for (size_t i = 0; i < errors.size(); ++i) errors_[i].Merge(errors[i]);
      studied_.Add(results->sample);
      if (is_known || !reuses_ || owner_.room_ <= 0) return;
      for (const Tensor& values : results->expected)
        owner_.room_ -= values.num_bytes();
      fresh_[results->sample.index] = results->expected;
    };
  }

  Evaluator& owner_;
  Program reference_;
  Program quantized_;
  const StateOptions& state_;
  const EvaluateOptions& options_;
  bool has_layers_;
  bool reuses_;
  Pairing pairing_;
  std::unique_ptr<Metric> metrics_;
  std::vector<ErrorSums> errors_;  // By twin.
  Reservoir studied_;
  std::map<int64_t, std::vector<Tensor>> fresh_;
};

absl::StatusOr<Comparison> Evaluator::Evaluate(Model quantized,
                                               SampleStream& samples,
                                               const Labels& labels,
                                               const StateOptions& state,
                                               EvaluateOptions options) {
  // Its slices are positions and tokens, and it has no other task.
  if (options.is_of_texts) {
    options.with_slices = false;
    options.metric.reset();
  }
  Model reference = reference_;
  const Subgraph& graph = reference_.subgraphs[subgraph_];
  std::vector<TensorId> last = LastResults(reference, subgraph_);
  if (last != graph.outputs) {
    std::vector<std::string> names;
    names.reserve(last.size());
    for (const TensorId id : last) names.push_back(graph.tensors[id].name);
    // Labels and metrics are for the true outputs.
    const absl::Status obstacle =
        Program(reference_, run_.device).schedule(subgraph_).obstacle;
    const bool needs_outputs =
        !labels.empty() ||
        (options.metric &&
         NamedMetric(*options.metric).value_or(MetricKind::kTop1) !=
             MetricKind::kTop1);
    if (!obstacle.ok()) options.metric.reset();
    Model cut = quantized;
    if (subgraph_ < std::ssize(cut.subgraphs) &&
        (obstacle.ok() || !needs_outputs) && CutAt(names, subgraph_, cut)) {
      CutAt(names, subgraph_, reference);
      quantized = std::move(cut);
    } else {
      QCAST_RETURN_IF_ERROR(obstacle);
      last = graph.outputs;
    }
  }
  QCAST_ASSIGN_OR_RETURN(
      Comparison comparison,
      Pass(*this, std::move(reference), std::move(quantized), state, options)
          .Run(samples, labels));
  if (last != graph.outputs)
    SortOutStandIns(reference_, subgraph_, last, comparison);
  return comparison;
}

absl::StatusOr<Comparison> Evaluator::OnSamples(Model quantized,
                                                std::vector<Sample> samples,
                                                EvaluateOptions options) {
  options.is_of_texts = !samples.empty() && samples[0].is_text();
  SampleList list(std::move(samples));
  return Evaluate(std::move(quantized), list, {}, {.keep = options.keeps_state},
                  options);
}

absl::StatusOr<Comparison> Evaluator::OnData(Model quantized,
                                             EvaluateOptions options) {
  DataOptions settings = run_.data;
  if (options.max_samples > 0 &&
      (settings.max_samples == 0 || settings.max_samples > options.max_samples))
    settings.max_samples = options.max_samples;
  QCAST_ASSIGN_OR_RETURN(Dataset data, Dataset::Open(reference_, settings));
  data.KeepFirstEntry(settings.state.any() ? nullptr : options.counts);
  options.is_of_texts = data.has_texts();
  if (options.is_of_texts && !options.labels.empty())
    return UsageError("--labels does not go with text, which is its own truth");
  if (options.labels.empty())
    return Evaluate(std::move(quantized), data, {}, settings.state, options);
  if (!options.metric) options.metric = {MetricKind::kTop1};
  QCAST_ASSIGN_OR_RETURN(
      const Labels labels,
      LoadLabelsFor(reference_.subgraphs[subgraph_], options.labels,
                    data.SampleNames(), settings.arrays, *options.metric));
  return Evaluate(std::move(quantized), data, labels, settings.state, options);
}

absl::StatusOr<int> FirstSubgraphWithData(const Model& model,
                                          const DataOptions& data) {
  QCAST_ASSIGN_OR_RETURN(Dataset dataset, Dataset::Open(model, data));
  return dataset.KeepFirstEntry().subgraph;
}

}  // namespace qcast
