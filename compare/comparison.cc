#include "compare/comparison.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <map>
#include <numeric>

#include "calibrate/npy.h"
#include "calibrate/sample_runner.h"
#include "model/convert.h"

namespace qcast {
namespace {

constexpr int kNoLayer = -1;

// For each of `names`, its position among `others`; the same position, unless
// the two have the same names.
std::vector<size_t> MatchPorts(const std::vector<std::string>& names,
                               const std::vector<std::string>& others) {
  std::vector<size_t> positions(names.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (!std::ranges::is_permutation(names, others)) return positions;
  for (size_t& position : positions) {
    position = std::ranges::find(others, names[position]) - others.begin();
  }
  return positions;
}

// What corresponds to what in the two models.
struct Pairing {
  int subgraph = 0;  // Of the quantized model.
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  // By tensor of each model: its index among the layers.
  std::vector<int> reference_layers;
  std::vector<int> quantized_layers;
};

absl::StatusOr<Pairing> Pair(const Model& reference, const Model& quantized,
                             const EntryPoint& entry,
                             std::vector<Comparison::Layer>* layers) {
  const std::vector<EntryPoint> others = EntryPoints(quantized);
  auto other = std::ranges::find(others, entry.key, &EntryPoint::key);
  if (other == others.end()) other = others.begin();
  QCAST_REQUIRE(other->inputs.size() == entry.inputs.size() &&
                    other->outputs.size() == entry.outputs.size(),
                "the two models differ in their numbers of inputs or outputs. "
                "Give a float model and one "
                "that was made from it.");
  const Subgraph& graph = reference.subgraphs[entry.subgraph];
  const Subgraph& other_graph = quantized.subgraphs[other->subgraph];
  Pairing pairing = {other->subgraph, MatchPorts(other->inputs, entry.inputs),
                     MatchPorts(entry.outputs, other->outputs),
                     std::vector(graph.tensors.size(), kNoLayer),
                     std::vector(other_graph.tensors.size(), kNoLayer)};
  if (layers == nullptr) return pairing;
  std::multimap<std::string, TensorId> by_name;
  for (const Operator& op : other_graph.operators) {
    for (const TensorId id : op.outputs) {
      by_name.emplace(other_graph.tensors[id].name, id);
    }
  }
  for (const Operator& op : graph.operators) {
    for (const TensorId id : op.outputs) {
      const Tensor& tensor = graph.tensors[id];
      if ((!tensor.is_float() && !tensor.quantization) ||
          by_name.count(tensor.name) != 1) {
        continue;
      }
      pairing.reference_layers[id] = static_cast<int>(layers->size());
      pairing.quantized_layers[by_name.extract(tensor.name).mapped()] =
          pairing.reference_layers[id];
      layers->push_back({tensor.name, op.name()});
    }
  }
  return pairing;
}

// How the two models differ on one sample.
struct Difference {
  std::vector<Tensor> expected;
  std::vector<ErrorSums> outputs;
  std::vector<ErrorSums> layers;
  int64_t expected_class = 0;
  int64_t actual_class = 0;
};

class Comparer {
 public:
  Comparer(const Program& reference, const Program& quantized,
           const Pairing& pairing, size_t num_layers, const StateOptions& state)
      : reference_(reference, state),
        quantized_(quantized, state),
        pairing_(pairing),
        layers_(num_layers) {}

  absl::StatusOr<Difference> Run(Sample sample) {
    Difference difference = {.layers = std::vector<ErrorSums>(layers_.size())};
    Sample other = {.subgraph = pairing_.subgraph};
    for (const size_t input : pairing_.inputs) {
      other.inputs.push_back(sample.inputs[input]);
    }
    const Observer remember = [&](int subgraph, TensorId id,
                                  const Operand& operand) {
      if (subgraph != sample.subgraph ||
          pairing_.reference_layers[id] == kNoLayer) {
        return;
      }
      layers_[pairing_.reference_layers[id]] =
          ToFloat32(operand.Copy("")).value_or(Tensor());
    };
    const Observer measure = [&](int subgraph, TensorId id,
                                 const Operand& operand) {
      if (subgraph != other.subgraph ||
          pairing_.quantized_layers[id] == kNoLayer) {
        return;
      }
      const int layer = pairing_.quantized_layers[id];
      const absl::StatusOr<Tensor> actual = ToFloat32(operand.Copy(""));
      if (actual.ok() && actual->data.size() == layers_[layer].data.size()) {
        difference.layers[layer].Add(layers_[layer].data.As<float>(),
                                     actual->data.As<float>());
      }
    };
    QCAST_ASSIGN_OR_RETURN(difference.expected,
                           reference_.Run(sample, remember));
    QCAST_ASSIGN_OR_RETURN(
        const std::vector<Tensor> outputs,
        At(quantized_.Run(other, measure), "the quantized model"));
    for (size_t i = 0; i < outputs.size(); ++i) {
      Tensor& expected = difference.expected[i];
      QCAST_ASSIGN_OR_RETURN(expected, ToFloat32(expected));
      QCAST_ASSIGN_OR_RETURN(const Tensor actual,
                             ToFloat32(outputs[pairing_.outputs[i]]));
      QCAST_REQUIRE(actual.num_elements() == expected.num_elements(),
                    "output '", expected.name, "' has the shapes ",
                    ToString(expected.shape), " and ", ToString(actual.shape),
                    ". Give a float model and one that was made from it.");
      difference.outputs.emplace_back().Add(expected.values<float>(),
                                            actual.values<float>());
      if (i > 0) continue;
      difference.expected_class = TopClass(expected.values<float>());
      difference.actual_class = TopClass(actual.values<float>());
    }
    return difference;
  }

 private:
  SampleRunner reference_;
  SampleRunner quantized_;
  const Pairing& pairing_;
  std::vector<Tensor> layers_;
};

// Adds up the differences, in the order of the samples.
class Totals {
 public:
  Totals(Comparison& comparison, const std::vector<int64_t>& labels)
      : comparison_(comparison),
        labels_(labels),
        changes_(comparison.outputs.size()) {}

  void Add(int64_t index, const Difference& difference) {
    ++comparison_.samples;
    for (size_t i = 0; i < difference.outputs.size(); ++i) {
      comparison_.outputs[i].error.Merge(difference.outputs[i]);
      if (!previous_.empty() &&
          previous_[i].shape == difference.expected[i].shape) {
        changes_[i].Add(previous_[i].values<float>(),
                        difference.expected[i].values<float>());
      }
    }
    previous_ = difference.expected;
    for (size_t i = 0; i < difference.layers.size(); ++i) {
      comparison_.layers[i].error.Merge(difference.layers[i]);
    }
    agreed_ += difference.expected_class == difference.actual_class ? 1 : 0;
    if (labels_.empty()) return;
    correct_.of_float += difference.expected_class == labels_[index] ? 1 : 0;
    correct_.of_quantized += difference.actual_class == labels_[index] ? 1 : 0;
  }

  void Finish() const {
    const auto count = static_cast<double>(comparison_.samples);
    comparison_.top1_agreement = agreed_ / count;
    if (!labels_.empty()) {
      comparison_.accuracy = {correct_.of_float / count,
                              correct_.of_quantized / count};
    }
    for (size_t i = 0; i < changes_.size(); ++i) {
      // Two samples differ by twice the variance, on average.
      if (changes_[i].signal > 0) {
        comparison_.outputs[i].variation =
            changes_[i].noise / (2 * changes_[i].signal);
      }
    }
  }

 private:
  Comparison& comparison_;
  const std::vector<int64_t>& labels_;
  std::vector<Tensor> previous_;
  std::vector<ErrorSums> changes_;
  double agreed_ = 0;
  Comparison::Accuracy correct_ = {0, 0};
};

}  // namespace

absl::StatusOr<Comparison> ComparePrograms(const Program& reference,
                                           const Program& quantized,
                                           const EntryPoint& entry,
                                           SampleStream& samples,
                                           const ComparisonOptions& options) {
  Comparison comparison;
  QCAST_ASSIGN_OR_RETURN(
      const Pairing pairing,
      Pair(reference.model(), quantized.model(), entry,
           options.with_layers ? &comparison.layers : nullptr));
  QCAST_RETURN_IF_ERROR(reference.schedule(entry.subgraph).obstacle);
  QCAST_RETURN_IF_ERROR(quantized.schedule(pairing.subgraph).obstacle);
  for (const std::string& name : entry.outputs) {
    comparison.outputs.push_back({name});
  }
  Totals totals(comparison, options.labels);
  std::list<Comparer> comparers;
  const size_t num_layers = comparison.layers.size();
  QCAST_RETURN_IF_ERROR(ForEachSample(
      samples, Respecting(options.state, options.parallel), [&]() -> Worker {
        Comparer& comparer = comparers.emplace_back(
            reference, quantized, pairing, num_layers, options.state);
        return [&comparer, &totals](Sample sample) -> absl::StatusOr<Commit> {
          const int64_t index = sample.index;
          QCAST_ASSIGN_OR_RETURN(Difference difference,
                                 comparer.Run(std::move(sample)));
          return [&totals, index, difference = std::move(difference)] {
            totals.Add(index, difference);
          };
        };
      }));
  totals.Finish();
  return comparison;
}

absl::StatusOr<std::vector<int64_t>> LoadLabels(const std::string& path) {
  QCAST_ASSIGN_OR_RETURN(std::vector<NpyReader> arrays, OpenArrays(path));
  QCAST_ASSIGN_OR_RETURN(Tensor table, At(arrays[0].ReadAll(), path));
  QCAST_ASSIGN_OR_RETURN(table, ToFloat32(table));
  const absl::Status wrong = Invalid(path,
                                     ": these are not labels. Give one array "
                                     "of class numbers, one for each sample.");
  if (arrays.size() != 1 || table.rank() == 0 || table.rank() > 2 ||
      table.num_elements() == 0) {
    return wrong;
  }
  const int64_t width = NumElements(table.shape, 1);
  std::vector<int64_t> labels;
  for (int64_t row = 0; row < table.shape[0]; ++row) {
    const std::span<const float> values =
        table.values<float>().subspan(row * width, width);
    if (width == 1 &&
        !(std::abs(values[0]) < 1e9F && values[0] == std::floor(values[0]))) {
      return wrong;
    }
    labels.push_back(width == 1 ? static_cast<int64_t>(values[0])
                                : TopClass(values));
  }
  return labels;
}

}  // namespace qcast
