#include "evaluate/blame.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <set>

#include "evaluate/sensitivity.h"
#include "evaluate/simulation.h"
#include "ir/channel_scales.h"
#include "ir/control_flow.h"

namespace qcast {
namespace {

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
                  const Range& visible) {
  ErrorSums error;
  if (expected.data.size() == actual.data.size()) {
    error.Add(expected.floats(), actual.floats(), visible);
  }
  return error;
}

// What `actual` would be if only the error within the range were there.
Array ErrorWithin(const Range& range, const Array& actual,
                  const Array& expected) {
  if (actual.shape != expected.shape) return actual;
  Array result = Array::Floats(actual.shape);
  const float* a = actual.as<float>();
  const float* b = expected.as<float>();
  float* results = result.as<float>();
  const auto clip = [low = range.min, high = range.max](float value) {
    const float above = value > low ? value : low;
    return above < high ? above : high;
  };
  const int64_t count = NumElements(actual.shape);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    results[i] = b[i] + (clip(a[i]) - clip(b[i]));
  return result;
}

// The square of what an error adds to the gradient's output. Channels count as
// independent, which spares most of the chance in a random gradient.
class Effect {
 public:
  Effect() = default;

  // On one sample.
  Effect(const Array& gradient, const Array& actual, const Array& expected,
         const std::vector<float>& factors) {
    if (gradient.data.size() != expected.data.size() ||
        actual.data.size() != expected.data.size() || expected.data.size() == 0)
      return;
    const int64_t width = expected.shape.empty() ? 1 : expected.shape.back();
    std::vector<float> both(2 * width);
    float* errors = both.data();
    float* slopes = errors + width;
    for (int64_t start = 0; start < std::ssize(expected.floats());
         start += width) {
      const float* slope = gradient.as<float>() + start;
      const float* a = actual.as<float>() + start;
      const float* b = expected.as<float>() + start;
#pragma omp simd
      for (int64_t c = 0; c < width; ++c) {
        // Masked values are infinite, and have no gradient.
        const float term = slope[c] * (a[c] - b[c]);
        errors[c] += slope[c] != 0 ? term : 0;
        slopes[c] += slope[c];
      }
    }
    for (int64_t c = 0; c < width; ++c) {
      const double error =
          errors[c] / (factors.empty() ? 1 : factors[c % factors.size()]);
      const double slope = slopes[c];
      channels_.push_back(
          std::isfinite(error + slope)
              ? Sums{error * error, error * slope, slope * slope}
              : Sums());
    }
  }

  void Merge(const Effect& other) {
    channels_.resize(std::max(channels_.size(), other.channels_.size()));
    for (size_t c = 0; c < other.channels_.size(); ++c) {
      for (const auto sum : {&Sums::errors, &Sums::products, &Sums::slopes})
        channels_[c].*sum += other.channels_[c].*sum;
    }
  }

  // Centred, it is without what the best constant for each channel takes away.
  double Total(bool is_centred) const {
    double total = 0;
    for (const auto& [errors, products, slopes] : channels_) {
      total += is_centred && slopes > 0
                   ? std::max(errors - products * products / slopes, 0.0)
                   : errors;
    }
    return total;
  }

 private:
  struct Sums {
    double errors = 0;
    double products = 0;
    double slopes = 0;
  };

  std::vector<Sums> channels_;
};

struct Finding {
  ErrorSums own_error;
  Effect of_weights;
  Effect of_rounding;
};

// The quantized model, cut into layers. Threads share it.
struct Layers {
  Layers(const Program& reference_program, const Program& quantized_program,
         const Pairing& pairing)
      : reference(reference_program, pairing.reference_subgraph),
        quantized(quantized_program, pairing.quantized_subgraph),
        pairing(pairing) {
    const Subgraph& graph = quantized.graph();
    const Uses uses(graph);
    const bool has_variables = AccessesVariables(reference_program.model());
    for (const Twin& twin : pairing.twins) {
      Segment segment =
          FindSegment(graph, uses, pairing.quantized_twins, twin.quantized);
      const bool has_state =
          std::ranges::any_of(segment.operators, [&](int index) {
            const Operator& op = graph.operators[index];
            return IsVariableAccess(op) || (has_variables && IsControlFlow(op));
          });
      segments.push_back(has_state ? Segment() : std::move(segment));
    }
  }

  Simulation reference;
  Simulation quantized;
  const Pairing& pairing;
  std::vector<Segment> segments;  // By twin. Empty if it cannot run apart.
};

// Runs each layer on exact inputs, as the gradient passes it. For one thread.
class Prober {
 public:
  explicit Prober(const Layers& layers)
      : layers_(layers),
        twins_(layers.pairing.twins),
        reference_(layers.reference),
        quantized_(layers.quantized),
        backward_(layers.reference.program(), layers.reference.subgraph()) {}

  // By twin.
  absl::StatusOr<std::vector<Finding>> Run(const Sample& sample,
                                           const GradientSeed& seed) {
    std::vector<Tensor> inputs;
    for (const size_t input : layers_.pairing.inputs)
      inputs.push_back(sample.inputs[input]);
    QCAST_ASSIGN_OR_RETURN(actual_, quantized_.Load(inputs));
    QCAST_ASSIGN_OR_RETURN(Values values, reference_.Load(sample.inputs));
    QCAST_RETURN_IF_ERROR(reference_.RunAll(values));
    exact_.clear();
    for (const Twin& twin : twins_)
      exact_.push_back(Scaled(values[twin.reference], twin.factors));
    std::vector<Finding> found(twins_.size());
    const std::vector<int>& twin_of = layers_.pairing.reference_twins;
    QCAST_RETURN_IF_ERROR(RunBackward(
        layers_.reference.graph(), backward_, seed, sample.index, values,
        [&](TensorId id, const Array& gradient) {
          const int twin =
              id < std::ssize(twin_of) ? twin_of[id] : Pairing::kNoTwin;
          return twin == Pairing::kNoTwin ? absl::OkStatus()
                                          : Study(twin, gradient, found[twin]);
        }));
    return found;
  }

 private:
  absl::Status Study(int twin, const Array& gradient, Finding& finding) {
    const Segment& segment = layers_.segments[twin];
    if (segment.operators.empty()) return absl::OkStatus();
    const TensorId result = twins_[twin].quantized;
    for (const int source : segment.sources)
      actual_[twins_[source].quantized] = exact_[source];
    const auto compute = [&](bool rounds) -> absl::Status {
      for (const int index : segment.operators) {
        if (layers_.quantized.has_state(index)) quantized_.ResetState();
        QCAST_RETURN_IF_ERROR(quantized_.Compute(index, actual_));
        if (rounds) quantized_.Round(index, actual_);
      }
      return absl::OkStatus();
    };
    const std::vector<Operator>& operators =
        layers_.quantized.graph().operators;
    const int last = *segment.operators.rbegin();
    const bool has_weights =
        !InputsWithRole(operators[last], Role::kWeights).empty();
    Array unrounded = exact_[twin];
    if (has_weights) {
      QCAST_RETURN_IF_ERROR(compute(false));
      const std::optional<UniformType>& type =
          layers_.quantized.rounding(result);
      unrounded = type ? ErrorWithin(type->range(), actual_[result], unrounded)
                       : actual_[result];
    }
    if (has_weights && segment.operators.size() == 1) {
      quantized_.Round(last, actual_);
    } else {
      QCAST_RETURN_IF_ERROR(compute(true));
    }
    const Array rounded = std::exchange(actual_[result], {});
    const std::vector<float>& factors = twins_[twin].factors;
    finding = {Measure(exact_[twin], rounded, twins_[twin].visible),
               has_weights ? Effect(gradient, unrounded, exact_[twin], factors)
                           : Effect(),
               Effect(gradient, rounded, unrounded, factors)};
    return absl::OkStatus();
  }

  const Layers& layers_;
  const std::vector<Twin>& twins_;
  Simulator reference_;
  Simulator quantized_;
  Backward backward_;
  std::vector<Array> exact_;  // By twin, with the quantized model's factors.
  Values actual_;
};

}  // namespace

absl::StatusOr<std::vector<std::optional<Blame>>> FindBlame(
    const Program& reference, const Program& quantized, const Pairing& pairing,
    const std::vector<Sample>& samples, const BlameOptions& options) {
  const Layers layers(reference, quantized, pairing);
  std::vector<Finding> totals(layers.segments.size());
  const auto count = static_cast<double>(samples.size());
  const GradientSeed seed = [&](size_t output, const Array& values,
                                std::mt19937& random) {
    return OutputGradient(values, options.signals[output] * count, random);
  };
  SampleList list(samples);
  std::list<Prober> probers;
  QCAST_RETURN_IF_ERROR(ForEachSample(list, options.parallel, [&]() -> Worker {
    return [&, &prober = probers.emplace_back(layers)](
               const Sample& sample) -> absl::StatusOr<Commit> {
      QCAST_ASSIGN_OR_RETURN(std::vector<Finding> found,
                             prober.Run(sample, seed));
      return [&totals, found = std::move(found)] {
        for (size_t i = 0; i < found.size(); ++i) {
          totals[i].own_error.Merge(found[i].own_error);
          totals[i].of_weights.Merge(found[i].of_weights);
          totals[i].of_rounding.Merge(found[i].of_rounding);
        }
      };
    };
  }));
  // After qcast's accuracy steps, a layer's mean error undoes those of others.
  const bool has_steps = std::ranges::any_of(
      pairing.twins, [](const Twin& twin) { return !twin.factors.empty(); });
  std::vector<std::optional<Blame>> all(totals.size());
  for (size_t i = 0; i < all.size(); ++i) {
    if (layers.segments[i].operators.empty()) continue;
    all[i] = {totals[i].own_error,
              totals[i].of_weights.Total(options.is_centred || has_steps),
              totals[i].of_rounding.Total(options.is_centred)};
  }
  return all;
}

}  // namespace qcast
