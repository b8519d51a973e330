#include "evaluate/comparison.h"

#include <algorithm>
#include <list>

#include "base/interrupt.h"
#include "calibrate/calibrator.h"
#include "data/sample_runner.h"
#include "evaluate/blame.h"
#include "evaluate/language.h"
#include "evaluate/tallies.h"
#include "ir/channel_scales.h"
#include "ir/convert.h"
#include "ir/op_description.h"
#include "quant/dense.h"

namespace qcast {
namespace {

// For the layers' own errors and blame.
constexpr size_t kStudiedSamples = 64;
constexpr int64_t kBlameRunsPerSample = 6;

// What a tensor's float values were. It merges in any order.
struct Distribution {
  Range observed;
  Histogram histogram;
  int64_t count = 0;
  int64_t clipped = 0;
};

// How the two models differ on one sample.
struct Difference {
  Sample sample;
  std::vector<Tensor> expected;  // By output, as float32.
  std::vector<Tensor> actual;
  std::vector<ErrorSums> layers;
  TokenSums tokens;
};

// Runs both models on one thread.
class Comparer {
 public:
  Comparer(const Program& reference, const Program& quantized,
           const Pairing& pairing, const StateOptions& state)
      : reference_(reference, state),
        quantized_(quantized, state),
        pairing_(pairing),
        exact_(pairing.twins.size()),
        distributions_(pairing.twins.size()) {}

  absl::StatusOr<Difference> Run(Sample sample) {
    Difference difference = {.layers = std::vector<ErrorSums>(exact_.size())};
    Sample other = {.subgraph = pairing_.quantized_subgraph};
    for (const size_t input : pairing_.inputs) {
      other.inputs.push_back(sample.inputs[input]);
    }
    const Observer remember = [&](int subgraph, TensorId id,
                                  const Operand& operand) {
      if (subgraph != sample.subgraph) return;
      const int twin = pairing_.reference_twins[id];
      if (twin != Pairing::kNoTwin) Remember(twin, operand);
    };
    const Observer measure = [&](int subgraph, TensorId id,
                                 const Operand& operand) {
      if (subgraph != other.subgraph) return;
      const int twin = pairing_.quantized_twins[id];
      if (twin != Pairing::kNoTwin &&
          operand.size() == std::ssize(exact_[twin])) {
        difference.layers[twin].Add(exact_[twin], RealValues(operand),
                                    pairing_.twins[twin].visible);
      }
    };
    QCAST_ASSIGN_OR_RETURN(difference.expected,
                           reference_.Run(sample, remember));
    QCAST_ASSIGN_OR_RETURN(
        const std::vector<Tensor> outputs,
        At(quantized_.Run(other, measure), "the quantized model"));
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& expected = difference.expected[i];
      Tensor& actual = difference.actual.emplace_back();
      QCAST_ASSIGN_OR_RETURN(expected, ToFloat32(expected));
      QCAST_ASSIGN_OR_RETURN(actual, ToFloat32(outputs[pairing_.outputs[i]]));
      QCAST_REQUIRE(actual.num_elements() == expected.num_elements(),
                    "output '", expected.name, "' has the shapes ",
                    ToString(expected.shape), " and ", ToString(actual.shape),
                    ". Give a float model and one that was made from it.");
    }
    difference.sample = std::move(sample);
    return difference;
  }

  const Distribution& distribution(size_t twin) const {
    return distributions_[twin];
  }

 private:
  // They last until the next call.
  std::span<const float> RealValues(const Operand& operand) {
    if (operand.quantization == nullptr) return operand.floats();
    auto* values = scratch_.Reserve<float>(operand.size());
    DequantizeDense(operand.data, operand.shape, *operand.quantization, values);
    return {values, static_cast<size_t>(operand.size())};
  }

  void Remember(int index, const Operand& operand) {
    const Twin& twin = pairing_.twins[index];
    const std::span<const float> real = RealValues(operand);
    std::vector<float>& values = exact_[index];
    values.assign(real.begin(), real.end());
    if (!twin.factors.empty()) {
      ScaleChannels(values, twin.factors, values.data());
    }
    Distribution& seen = distributions_[index];
    seen.observed = seen.observed.Union(FindExtremes(values).range);
    seen.histogram.Add(values);
    seen.count += std::ssize(values);
    if (!twin.type) return;
    const Range range = twin.type->range();
    // The highest code of a fixed output is one step short of its limit.
    const float slack = twin.type->scale();
    Range kept = {range.min - slack, range.max + slack};
    if (kept.min <= twin.visible.min) kept.min = -Range::kInfinity;
    if (kept.max >= twin.visible.max) kept.max = Range::kInfinity;
    seen.clipped += CountOutside(values, kept);
  }

  SampleRunner reference_;
  SampleRunner quantized_;
  const Pairing& pairing_;
  std::vector<std::vector<float>> exact_;  // By twin.
  std::vector<Distribution> distributions_;
  Block scratch_;
};

std::vector<Comparison::Layer> DescribeLayers(
    const Subgraph& graph, const Pairing& pairing,
    const std::vector<ErrorSums>& errors,
    const std::list<Comparer>& comparers) {
  std::vector<Comparison::Layer> layers;
  for (size_t i = 0; i < pairing.twins.size(); ++i) {
    const Twin& twin = pairing.twins[i];
    Comparison::Layer& layer = layers.emplace_back(
        Comparison::Layer{.name = graph.tensors[twin.reference].name,
                          .op = twin.op,
                          .arithmetic = twin.arithmetic,
                          .precision = twin.precision,
                          .error = errors[i],
                          .range = twin.type ? twin.type->range() : Range()});
    int64_t count = 0;
    int64_t clipped = 0;
    for (const Comparer& comparer : comparers) {
      const Distribution& seen = comparer.distribution(i);
      layer.observed = layer.observed.Union(seen.observed);
      layer.histogram.Merge(seen.histogram);
      count += seen.count;
      clipped += seen.clipped;
    }
    if (count > 0) layer.clipped_share = Share::Of(clipped, count).value;
  }
  return layers;
}

// A model that cannot be simulated is still compared, without blame.
absl::Status TakeBlame(const absl::StatusOr<Blame>& blame,
                       Comparison& comparison) {
  if (EndsJob(blame.status())) return blame.status();
  if (!blame.ok()) {
    comparison.warnings.push_back(
        absl::StrCat("blame is not measured: ", blame.status().message()));
    return absl::OkStatus();
  }
  comparison.blame_samples = blame->samples;
  for (size_t i = 0; i < blame->layers.size(); ++i) {
    const auto& [own_error, share, influence] = blame->layers[i];
    if (share || own_error.noise > 0) {
      comparison.layers[i].own_error = own_error;
    }
    comparison.layers[i].blame = share;
  }
  return absl::OkStatus();
}

// Scores come from a softmax or an index of the largest. So do those of a
// sigmoid and the logits of a lone output, unless they are a mask or a copy of
// an input.
bool EndsInScores(const Subgraph& graph) {
  if (graph.outputs.empty()) return false;
  const Uses uses(graph);
  const int64_t size = graph.tensors[graph.outputs[0]].num_elements();
  const bool is_like_input = std::ranges::any_of(
      graph.inputs,
      [&](TensorId id) { return graph.tensors[id].num_elements() == size; });
  for (TensorId id = graph.outputs[0]; uses.producer(id) != Uses::kNone;) {
    const Operator& op = graph.operators[uses.producer(id)];
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr) return false;
    if (description->ranks_input) return true;
    if (op.code == OpCode::LOGISTIC) return !is_like_input;
    if (description->has_weights())
      return !is_like_input && graph.outputs.size() == 1;
    std::vector<TensorId> data = InputsWithRole(op, Role::kData);
    std::erase_if(data,
                  [&](TensorId i) { return graph.tensors[i].is_constant(); });
    if (data.size() != 1) return false;
    id = data[0];
  }
  return false;
}

bool HoldsIds(const Tensor& output) {
  return !output.is_float() && !output.quantization &&
         output.type != ElementType::FLOAT16;
}

ClassTally::LoneValue KindOfFirstOutput(const Subgraph& graph) {
  using enum ClassTally::LoneValue;
  if (graph.outputs.empty()) return kLogit;
  const Tensor& output = graph.tensors[graph.outputs[0]];
  if (HoldsIds(output)) return kClass;
  const Operator* op = Maker(graph, Uses(graph), graph.outputs[0]);
  return op != nullptr && op->code == OpCode::LOGISTIC ? kProbability : kLogit;
}

}  // namespace

double Comparison::Layer::unused_share() const {
  if (range.empty() || observed.empty()) return 0;
  const Range used = observed.ClampedTo(range);
  return 1 - (double{used.max} - used.min) / (double{range.max} - range.min);
}

bool Comparison::Accuracy::is_near_chance() const {
  constexpr double kTimesGuessing = 3;
  constexpr double kClearlyBetter = 0.05;
  // With few classes or few samples, those alone would take in every model.
  constexpr double kHighest = 0.6;
  const double guess = 1 / static_cast<double>(classes);
  const Share& hits = top1.of_float;
  return (hits.high < std::min(kTimesGuessing * guess, kHighest)) ||
         (hits.low < guess + kClearlyBetter && hits.value < kHighest);
}

double Comparison::worst_sqnr_db() const {
  double worst = ErrorSums().sqnr_db();
  for (const Output& output : outputs) {
    worst = std::min(worst, output.error.sqnr_db());
  }
  return worst;
}

std::vector<const Comparison::Layer*> Comparison::LayersByBlame() const {
  std::vector<const Layer*> blamed;
  for (const Layer& layer : layers) {
    if (layer.blame > 0) blamed.push_back(&layer);
  }
  std::ranges::stable_sort(blamed, std::greater(), &Layer::blame);
  return blamed;
}

absl::StatusOr<Comparison> ComparePrograms(const Program& reference,
                                           const Program& quantized,
                                           const EntryPoint& entry,
                                           SampleStream& samples,
                                           const ComparisonOptions& options) {
  QCAST_ASSIGN_OR_RETURN(
      Pairing pairing, PairPorts(reference.model(), quantized.model(), entry));
  QCAST_RETURN_IF_ERROR(reference.schedule(entry.subgraph).obstacle);
  QCAST_RETURN_IF_ERROR(
      quantized.schedule(pairing.quantized_subgraph).obstacle);
  Reservoir studied;
  if (options.with_layers) {
    PairTensors(reference.model(), quantized.model(), pairing);
    studied = Reservoir(ReservoirCapacity(reference.model(), kStudiedSamples));
  }
  std::vector<OutputTally> outputs(entry.outputs.size());
  const Subgraph& graph = reference.model().subgraphs[entry.subgraph];
  ClassTally classes(KindOfFirstOutput(graph), options.labels);
  int64_t count = 0;
  std::vector<ErrorSums> errors(pairing.twins.size());
  const std::optional<TokenPorts> ports =
      FindTokenPorts(reference.model(), entry);
  TokenSums tokens;
  const auto add = [&](const Difference& found) {
    ++count;
    tokens.Merge(found.tokens);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].Add(found.expected[i], found.actual[i]);
    }
    if (!outputs.empty()) {
      classes.Add(found.sample, found.expected[0], found.actual[0]);
    }
    for (size_t i = 0; i < errors.size(); ++i) errors[i].Merge(found.layers[i]);
    studied.Add(found.sample);
  };
  std::list<Comparer> comparers;
  QCAST_RETURN_IF_ERROR(ForEachSample(
      samples, Respecting(options.state, options.parallel), [&]() -> Worker {
        Comparer& comparer = comparers.emplace_back(reference, quantized,
                                                    pairing, options.state);
        return [&](Sample sample) -> absl::StatusOr<Commit> {
          const bool counts = !options.uncounted.contains(sample.index);
          if (!counts && !options.state.any()) return Commit();
          QCAST_ASSIGN_OR_RETURN(Difference found,
                                 comparer.Run(std::move(sample)));
          if (!counts) return Commit();
          if (!outputs.empty()) {
            QCAST_RETURN_IF_ERROR(
                classes.Check(found.sample, found.expected[0]));
          }
          if (ports) {
            found.tokens.Add(found.sample.inputs[ports->tokens],
                             found.expected[ports->logits],
                             found.actual[ports->logits]);
          }
          return [&add, found = std::move(found)] { add(found); };
        };
      }));

  Comparison comparison = {
      .samples = count,
      .layers = DescribeLayers(graph, pairing, errors, comparers)};
  comparers.clear();
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].Report(
        comparison.outputs.emplace_back(Comparison::Output{entry.outputs[i]}));
    comparison.outputs[i].is_cache = IsCache(entry.outputs[i]);
    if (HoldsIds(graph.tensors[graph.outputs[i]])) {
      comparison.outputs[i].equal_share = outputs[i].equal_share();
    }
  }
  QCAST_RETURN_IF_ERROR(classes.Report(comparison));
  comparison.language = tokens.Report();
  comparison.is_classifier =
      comparison.has_classes && !comparison.language && EndsInScores(graph);
  if (comparison.accuracy && comparison.accuracy->is_near_chance()) {
    comparison.warnings.emplace_back(
        "the float model is right hardly more often than by chance. Check the "
        "labels' order and numbers, and --mean and --std.");
  }
  if (pairing.twins.empty() || count == 0) return comparison;
  QCAST_RETURN_IF_ERROR(
      TakeBlame(FindBlame(reference, quantized, pairing, studied.samples(),
                          {kBlameRunsPerSample * count, options.parallel}),
                comparison));
  return comparison;
}

}  // namespace qcast
