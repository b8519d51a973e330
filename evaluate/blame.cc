#include "evaluate/blame.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <numeric>
#include <set>

#include "evaluate/simulation.h"
#include "ir/channel_scales.h"
#include "ir/control_flow.h"
#include "ir/walk.h"

namespace qcast {
namespace {

constexpr int64_t kLeastSamples = 8;
// With more layers than twice this, stretches of them are tried first.
constexpr size_t kStretches = 96;
// A layer that is this exact differs from the float one only by its sums'
// order.
constexpr double kExactDb = 110;

// The operators of one graph that make a twin, and the twins that they read.
struct Segment {
  std::set<int> operators;
  std::set<int> sources;
};

Segment FindSegment(const Subgraph& graph, const Uses& uses,
                    const std::vector<int>& twins, TensorId result) {
  Segment segment;
  for (std::vector<TensorId> open = {result}; !open.empty();) {
    const int producer = uses.producer(open.back());
    open.pop_back();
    if (producer == Uses::kNone || !segment.operators.insert(producer).second) {
      continue;
    }
    for (const TensorId id : graph.operators[producer].inputs) {
      if (id == kNoTensor) continue;
      if (id < std::ssize(twins) && twins[id] != Pairing::kNoTwin) {
        segment.sources.insert(twins[id]);
      } else {
        open.push_back(id);
      }
    }
  }
  return segment;
}

Array Scaled(const Array& values, const std::vector<float>& factors) {
  if (factors.empty()) return values;
  Array result = Array::Allocate(values.shape, values.data.size());
  ScaleChannels(values.floats(), factors, result.as<float>());
  return result;
}

ErrorSums Measure(const Array& expected, const Array& actual,
                  const Range& visible = Range::All()) {
  ErrorSums error;
  if (expected.data.size() == actual.data.size()) {
    error.Add(expected.floats(), actual.floats(), visible);
  }
  return error;
}

// The two models, cut into layers. Threads share it.
struct Layers {
  struct Span {
    Segment reference;
    Segment quantized;
    // Whether it can run apart from the rest of either model.
    bool is_separable = false;
  };

  Layers(const Program& reference_program, const Program& quantized_program,
         const Pairing& pairing)
      : reference(reference_program, pairing.reference_subgraph),
        quantized(quantized_program, pairing.quantized_subgraph),
        pairing(pairing),
        uses(quantized.graph()),
        has_variables(AccessesVariables(reference_program.model())),
        last_reader(quantized.graph().tensors.size(), -1) {
    for (TensorId id = 0; id < std::ssize(last_reader); ++id) {
      if (!uses.consumers(id).empty()) {
        last_reader[id] = uses.consumers(id).back();
      }
    }
    const Uses reference_uses(reference.graph());
    for (const Twin& twin : pairing.twins) Add(twin, reference_uses);
  }

  void Add(const Twin& twin, const Uses& reference_uses) {
    Span& layer = list.emplace_back(
        Span{FindSegment(reference.graph(), reference_uses,
                         pairing.reference_twins, twin.reference),
             FindSegment(quantized.graph(), uses, pairing.quantized_twins,
                         twin.quantized)});
    const int end = uses.producer(twin.quantized);
    layer.is_separable =
        end != Uses::kNone &&
        std::ranges::none_of(layer.quantized.operators, [&](int index) {
          const Operator& op = quantized.graph().operators[index];
          return IsVariableAccess(op) || (has_variables && IsControlFlow(op));
        });
    for (const int source : layer.reference.sources) {
      const TensorId id = pairing.twins[source].quantized;
      layer.is_separable = layer.is_separable && uses.producer(id) < end;
      last_reader[id] = std::max(last_reader[id], end);
    }
  }

  Simulation reference;
  Simulation quantized;
  const Pairing& pairing;
  Uses uses;  // Of the quantized model, as is `last_reader`.
  bool has_variables;
  std::vector<int> last_reader;
  std::vector<Span> list;  // By twin.
};

using Errors = std::vector<ErrorSums>;
using Twins = std::vector<int>;

// What sparing some layers does to one output, as energies.
struct Effect {
  void Merge(const Effect& other) {
    error.Merge(other.error);
    shift += other.shift;
    overlap += other.overlap;
    overlap_squares += other.overlap_squares;
  }

  // By chance, the layers' error also adds to or cancels some of the others'.
  // That counts only as far as the samples agree on it.
  double fall() const {
    const double doubt = 2 * overlap_squares;
    return overlap * overlap > doubt ? shift + overlap - doubt / overlap
                                     : shift;
  }

  ErrorSums error;             // Of the quantized model.
  double shift = 0;            // How far the output moves.
  double overlap = 0;          // How much more than that its error falls.
  double overlap_squares = 0;  // Sample by sample.
};

// The experiments, on one sample and one thread: a layer runs on exact inputs,
// or stays float.
class Prober {
 public:
  explicit Prober(const Layers& layers)
      : layers_(layers),
        twins_(layers.pairing.twins),
        reference_(layers.reference),
        quantized_(layers.quantized) {}

  // By twin.
  absl::StatusOr<Errors> OwnErrors(const Sample& sample) {
    QCAST_RETURN_IF_ERROR(Load(sample));
    Errors errors(twins_.size());
    for (size_t i = 0; i < twins_.size(); ++i) {
      const Layers::Span& layer = layers_.list[i];
      if (!layer.is_separable) continue;
      for (const int source : layer.quantized.sources) {
        actual_[twins_[source].quantized] = Exact(source);
      }
      quantized_.ResetState();
      for (const int index : layer.quantized.operators) {
        QCAST_RETURN_IF_ERROR(quantized_.Step(index, actual_));
      }
      errors[i] =
          Measure(Exact(i), actual_[twins_[i].quantized], twins_[i].visible);
    }
    return errors;
  }

  // For each trial, in which those twins' layers stay float, and each output.
  absl::StatusOr<std::vector<Effect>> Effects(
      const Sample& sample, const std::vector<Twins>& trials) {
    QCAST_RETURN_IF_ERROR(Load(sample));
    QCAST_ASSIGN_OR_RETURN(const Values errors, quantized_.RunAll(actual_));
    // Trials overwrite these.
    const Values expected = exact_;
    std::vector<Effect> effects;
    for (const Twins& spared : trials) {
      QCAST_ASSIGN_OR_RETURN(const Values values, RunSparing(spared, errors));
      for (size_t i = 0; i < layers_.pairing.outputs.size(); ++i) {
        const TensorId id = layers_.reference.graph().outputs[i];
        const TensorId other =
            layers_.quantized.graph().outputs[layers_.pairing.outputs[i]];
        Effect& effect = effects.emplace_back();
        if (!layers_.reference.graph().tensors[id].is_float()) continue;
        effect.error = Measure(expected[id], actual_[other]);
        effect.shift = Measure(actual_[other], values[other]).noise;
        effect.overlap = effect.error.noise - effect.shift -
                         Measure(expected[id], values[other]).noise;
        effect.overlap_squares = effect.overlap * effect.overlap;
      }
    }
    return effects;
  }

 private:
  absl::Status Load(const Sample& sample) {
    std::vector<Tensor> inputs;
    for (const size_t input : layers_.pairing.inputs) {
      inputs.push_back(sample.inputs[input]);
    }
    QCAST_ASSIGN_OR_RETURN(actual_, quantized_.Load(inputs));
    QCAST_ASSIGN_OR_RETURN(exact_, reference_.Load(sample.inputs));
    return reference_.RunAll(exact_).status();
  }

  Array Exact(size_t twin) const {
    return Scaled(exact_[twins_[twin].reference], twins_[twin].factors);
  }

  // What the float model's layer makes of the quantized model's values.
  absl::StatusOr<Array> RunInFloat(int twin, const Values& values) {
    const Layers::Span& layer = layers_.list[twin];
    if (layer.reference.operators.empty()) {
      const Operator* cast = Producer(layers_.quantized.graph(), layers_.uses,
                                      twins_[twin].quantized);
      return values[cast->inputs[0]];
    }
    for (const int source : layer.reference.sources) {
      exact_[twins_[source].reference] =
          Scaled(values[twins_[source].quantized],
                 Reciprocals(twins_[source].factors));
    }
    reference_.ResetState();
    for (const int index : layer.reference.operators) {
      QCAST_RETURN_IF_ERROR(reference_.Step(index, exact_));
    }
    return Exact(twin);
  }

  // Runs again only what the spared layers change.
  absl::StatusOr<Values> RunSparing(const Twins& spared, const Values& errors) {
    const std::vector<Operator>& operators =
        layers_.quantized.graph().operators;
    std::vector<Twins> ends(operators.size());
    for (const int twin : spared) {
      ends[layers_.uses.producer(twins_[twin].quantized)].push_back(twin);
    }
    Values values = actual_;
    std::vector<bool> is_changed(values.size());
    quantized_.ResetState();
    for (int index = 0; index < std::ssize(operators); ++index) {
      const Operator& op = operators[index];
      if (layers_.has_variables || AnyMarked(op.inputs, is_changed)) {
        QCAST_RETURN_IF_ERROR(quantized_.Step(index, values, errors));
        Mark(op.outputs, is_changed);
      }
      for (const int twin : ends[index]) {
        const TensorId id = twins_[twin].quantized;
        QCAST_ASSIGN_OR_RETURN(values[id], RunInFloat(twin, values));
        is_changed[id] = true;
      }
      for (const TensorId id : op.inputs) {
        if (id != kNoTensor && layers_.last_reader[id] == index &&
            !layers_.uses.is_output(id)) {
          values[id] = {};
        }
      }
    }
    return values;
  }

  const Layers& layers_;
  const std::vector<Twin>& twins_;
  Simulator reference_;
  Simulator quantized_;
  Values exact_;
  Values actual_;
};

// Adds up what `probe` finds on each sample.
template <typename Sums>
absl::StatusOr<std::vector<Sums>> Sum(
    const Layers& layers, const std::vector<Sample>& samples,
    const ParallelOptions& parallel,
    const std::function<
        absl::StatusOr<std::vector<Sums>>(Prober&, const Sample&)>& probe) {
  std::vector<Sums> totals;
  SampleList list(samples);
  std::list<Prober> probers;
  QCAST_RETURN_IF_ERROR(ForEachSample(list, parallel, [&]() -> Worker {
    return [&, &prober = probers.emplace_back(layers)](
               const Sample& sample) -> absl::StatusOr<Commit> {
      QCAST_ASSIGN_OR_RETURN(std::vector<Sums> found, probe(prober, sample));
      return [&totals, found = std::move(found)] {
        totals.resize(found.size());
        for (size_t i = 0; i < found.size(); ++i) totals[i].Merge(found[i]);
      };
    };
  }));
  return totals;
}

// By trial, without own errors. Each output counts by its own ratio of noise to
// signal.
absl::StatusOr<std::vector<Blame::Finding>> TryInFloat(
    const Layers& layers, const std::vector<Twins>& trials,
    const std::vector<Sample>& samples, const ParallelOptions& parallel) {
  const auto probe = [&](Prober& prober, const Sample& sample) {
    return prober.Effects(sample, trials);
  };
  QCAST_ASSIGN_OR_RETURN(const std::vector<Effect> effects,
                         Sum<Effect>(layers, samples, parallel, probe));
  const size_t outputs = layers.pairing.outputs.size();
  double whole = 0;
  for (size_t i = 0; i < std::min(outputs, effects.size()); ++i) {
    whole += effects[i].error.relative_noise();
  }
  std::vector<Blame::Finding> results(trials.size(), {.share = 0});
  for (size_t i = 0; i < effects.size(); ++i) {
    const Effect& effect = effects[i];
    if (!(effect.error.noise > 0) ||
        !std::isfinite(effect.error.noise + effect.shift)) {
      continue;
    }
    const double weight =
        effect.error.relative_noise() / whole / effect.error.noise;
    *results[i / outputs].share += weight * effect.fall();
    results[i / outputs].influence += weight * effect.shift;
  }
  return results;
}

// The suspects in the stretches that have the most blame.
absl::StatusOr<Twins> NarrowDown(const Layers& layers, const Twins& suspects,
                                 const std::vector<Sample>& samples,
                                 const ParallelOptions& parallel) {
  std::vector<Twins> stretches(kStretches);
  for (size_t i = 0; i < suspects.size(); ++i) {
    stretches[i * kStretches / suspects.size()].push_back(suspects[i]);
  }
  QCAST_ASSIGN_OR_RETURN(const std::vector<Blame::Finding> found,
                         TryInFloat(layers, stretches, samples, parallel));
  std::vector<int> order(kStretches);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int stretch) {
    return found[stretch].influence;
  });
  Twins worst;
  for (const int stretch : order) {
    if (worst.size() >= kStretches) break;
    std::ranges::copy(stretches[stretch], std::back_inserter(worst));
  }
  return worst;
}

}  // namespace

absl::StatusOr<Blame> FindBlame(const Program& reference,
                                const Program& quantized,
                                const Pairing& pairing,
                                std::vector<Sample> samples,
                                const BlameOptions& options) {
  const Layers layers(reference, quantized, pairing);
  QCAST_ASSIGN_OR_RETURN(
      const Errors own_errors,
      Sum<ErrorSums>(layers, samples, options.parallel, &Prober::OwnErrors));
  Blame blame;
  Twins suspects;
  for (int twin = 0; twin < std::ssize(own_errors); ++twin) {
    Blame::Finding& layer =
        blame.layers.emplace_back(Blame::Finding{own_errors[twin]});
    if (!layers.list[twin].is_separable) continue;
    if (layer.own_error.sqnr_db() < kExactDb) {
      suspects.push_back(twin);
    } else {
      layer.share = 0;
    }
  }
  // A trial runs half of the model, on average.
  const auto runs_per_sample =
      static_cast<int64_t>(std::min(suspects.size() / 2, kStretches) + 1);
  blame.samples =
      std::min(std::ssize(samples),
               std::max(options.runs / runs_per_sample, kLeastSamples));
  samples.resize(blame.samples);
  if (suspects.size() > 2 * kStretches) {
    QCAST_ASSIGN_OR_RETURN(
        suspects, NarrowDown(layers, suspects, samples, options.parallel));
  }
  std::vector<Twins> trials;
  for (const int twin : suspects) trials.push_back({twin});
  QCAST_ASSIGN_OR_RETURN(const std::vector<Blame::Finding> found,
                         TryInFloat(layers, trials, samples, options.parallel));
  for (size_t i = 0; i < suspects.size(); ++i) {
    blame.layers[suspects[i]].share = found[i].share;
    blame.layers[suspects[i]].influence = found[i].influence;
  }
  return blame;
}

}  // namespace qcast
