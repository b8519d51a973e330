#include "evaluate/pairing.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "calibrate/statistics.h"
#include "data/input_sources.h"
#include "ir/channel_scales.h"
#include "ir/edit.h"
#include "ir/op_description.h"
#include "ir/responsive.h"
#include "ir/walk.h"

namespace qcast {
namespace {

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

// One of the two graphs.
struct Side {
  explicit Side(const Subgraph& graph) : graph(graph), uses(graph) {}

  // Null for an input or a constant.
  const Operator* Producer(TensorId id) const {
    return qcast::Producer(graph, uses, id);
  }

  TensorId BeforeCasts(TensorId id) const {
    while (Producer(id) != nullptr && IsCast(*Producer(id))) {
      id = Producer(id)->inputs[0];
    }
    return id;
  }

  // What a QUANTIZE makes of a tensor, or kNoTensor.
  TensorId Codes(TensorId id) const {
    for (const int index : uses.consumers(id)) {
      const Operator& op = graph.operators[index];
      if (op.code == OpCode::QUANTIZE) return op.outputs[0];
    }
    return kNoTensor;
  }

  // Null if the operator has none.
  const Tensor* Weights(const Operator& op) const {
    const OpDescription* description = FindDescription(op.code);
    if (description == nullptr) return nullptr;
    const TensorId id = op.input(description->IndexOf(Role::kWeights));
    return id == kNoTensor ? nullptr : &graph.tensors[id];
  }

  std::optional<Shape> WeightShape(const Operator& op) const {
    const Tensor* weights = Weights(op);
    return weights != nullptr ? std::optional(weights->shape) : std::nullopt;
  }

  std::multimap<std::string, TensorId> ResultsByName() const {
    std::multimap<std::string, TensorId> results;
    for (const Operator& op : graph.operators) {
      for (const TensorId id : op.outputs) {
        results.emplace(graph.tensors[id].name, id);
      }
    }
    return results;
  }

  const Subgraph& graph;
  Uses uses;
};

Arithmetic ArithmeticOf(const Side& side, TensorId id) {
  if (side.graph.tensors[id].quantization) return Arithmetic::kInteger;
  const Operator* op = side.Producer(id);
  const Tensor* weights = op != nullptr ? side.Weights(*op) : nullptr;
  if (weights == nullptr) return Arithmetic::kFloat;
  if (weights->quantization) return Arithmetic::kHybrid;
  return weights->grid ? Arithmetic::kWeightOnly : Arithmetic::kFloat;
}

std::string PrecisionName(Arithmetic arithmetic, const Tensor& result) {
  if (arithmetic == Arithmetic::kInteger) return ToString(result.type);
  if (arithmetic == Arithmetic::kHybrid) return "hybrid";
  return arithmetic == Arithmetic::kWeightOnly ? "weight-only" : "float";
}

class Matcher {
 public:
  Matcher(const Subgraph& reference, const Subgraph& quantized)
      : reference_(reference),
        quantized_(quantized),
        partners_(reference.tensors.size(), kNoTensor),
        sources_(quantized.tensors.size(), kNoTensor) {}

  void MatchInterface(const Pairing& pairing) {
    for (size_t i = 0; i < pairing.inputs.size(); ++i) {
      const TensorId input = quantized_.graph.inputs[i];
      const bool is_only_rounded =
          quantized_.graph.tensors[input].is_float() &&
          quantized_.uses.consumers(input).size() == 1 &&
          quantized_.Codes(input) != kNoTensor;
      Join(reference_.graph.inputs[pairing.inputs[i]],
           is_only_rounded ? quantized_.Codes(input) : input);
    }
    for (size_t i = 0; i < pairing.outputs.size(); ++i) {
      Join(
          reference_.graph.outputs[i],
          quantized_.BeforeCasts(quantized_.graph.outputs[pairing.outputs[i]]));
    }
  }

  void MatchNames() {
    const auto names = reference_.ResultsByName();
    const auto others = quantized_.ResultsByName();
    for (const auto& [name, id] : names) {
      if (names.count(name) == 1 && others.count(name) == 1) {
        Join(id, others.find(name)->second);
      }
    }
  }

  // Two operators of one type that read twins make twins, if there is no doubt.
  void MatchPlaces() {
    for (const Operator& op : quantized_.graph.operators) {
      if (IsCast(op) || op.outputs.size() != 1) continue;
      const TensorId source = FirstTwinRead(op);
      if (source == kNoTensor) continue;
      std::vector<TensorId> found;
      for (const int index : reference_.uses.consumers(source)) {
        const Operator& other = reference_.graph.operators[index];
        if (other.code == op.code && other.outputs.size() == 1 &&
            other.attributes.activation == op.attributes.activation &&
            reference_.WeightShape(other) == quantized_.WeightShape(op) &&
            CanJoin(other.outputs[0], op.outputs[0])) {
          found.push_back(other.outputs[0]);
        }
      }
      if (found.size() == 1) Join(found[0], op.outputs[0]);
    }
  }

  std::vector<Twin> Twins() const {
    std::vector<TensorId> ids = reference_.graph.inputs;
    for (const Operator& op : reference_.graph.operators) {
      ids.insert(ids.end(), op.outputs.begin(), op.outputs.end());
    }
    std::vector<Twin> twins;
    for (const TensorId id : ids) {
      if (partners_[id] != kNoTensor) twins.push_back(Describe(id));
    }
    return twins;
  }

 private:
  // The first of the float model's tensors that an operator of the other one
  // reads, or kNoTensor.
  TensorId FirstTwinRead(const Operator& op) const {
    for (TensorId id : op.inputs) {
      if (id == kNoTensor) continue;
      while (sources_[id] == kNoTensor && quantized_.BeforeCasts(id) != id) {
        id = quantized_.Producer(id)->inputs[0];
      }
      if (sources_[id] != kNoTensor) return sources_[id];
    }
    return kNoTensor;
  }

  bool CanJoin(TensorId id, TensorId other) const {
    const Tensor& a = reference_.graph.tensors[id];
    const Tensor& b = quantized_.graph.tensors[other];
    const auto is_real = [](const Tensor& tensor) {
      return !tensor.is_constant() &&
             (tensor.is_float() || tensor.quantization);
    };
    return partners_[id] == kNoTensor && sources_[other] == kNoTensor &&
           is_real(a) && is_real(b) &&
           (a.num_elements() == b.num_elements() || !a.shape_signature.empty());
  }

  void Join(TensorId id, TensorId other) {
    if (!CanJoin(id, other)) return;
    partners_[id] = other;
    sources_[other] = id;
  }

  Twin Describe(TensorId id) const {
    const TensorId other = partners_[id];
    const std::vector<Tensor>& tensors = quantized_.graph.tensors;
    const TensorId made = quantized_.BeforeCasts(other);
    const Operator* op = quantized_.Producer(made);
    const TensorId result = op != nullptr ? made : other;
    const Arithmetic arithmetic = ArithmeticOf(quantized_, result);
    Twin twin = {.reference = id,
                 .quantized = other,
                 .op = op != nullptr ? op->name() : "INPUT",
                 .arithmetic = arithmetic,
                 .precision = PrecisionName(arithmetic, tensors[result])};
    for (const TensorId codes : {other, made, quantized_.Codes(other)}) {
      if (!twin.type && codes != kNoTensor) {
        twin.type = tensors[codes].quantization;
      }
    }
    return twin;
  }

  Side reference_;
  Side quantized_;
  std::vector<TensorId> partners_;  // By tensor of the float model.
  std::vector<TensorId> sources_;   // By tensor of the other.
};

// Both models may be qcast's work.
std::vector<float> FindFactors(const StoredChannelScales& reference,
                               const StoredChannelScales& quantized,
                               const std::string& name) {
  std::vector<float> factors = quantized.Find(name);
  if (const std::vector<float> own = reference.Find(name); !own.empty()) {
    factors.resize(own.size(), 1);
    ScaleChannels(factors, Reciprocals(own), factors.data());
  }
  return factors;
}

Range VisibleRange(const Subgraph& graph, const Uses& uses, const Twin& twin) {
  Range visible = ResponsiveRange(graph, uses, twin.reference);
  // Of its limits, only RELU's hold for scaled channels too.
  if (!twin.factors.empty() && visible.min != 0) visible = Range::All();
  // A maximum never picks the lowest values, so its input may share its range.
  const int reader = uses.sole_consumer(twin.reference);
  if (twin.type && reader != Uses::kNone &&
      graph.operators[reader].code == OpCode::MAX_POOL_2D) {
    visible.min = twin.type->range().min;
  }
  return visible;
}

}  // namespace

const Operator* Maker(const Subgraph& graph, const Uses& uses, TensorId id) {
  while (const Operator* op = Producer(graph, uses, id)) {
    const OpDescription* description = FindDescription(op->code);
    if (description == nullptr || !(description->keeps_order || IsCast(*op))) {
      return op;
    }
    id = op->inputs[0];
  }
  return nullptr;
}

absl::StatusOr<Pairing> PairPorts(const Model& reference,
                                  const Model& quantized,
                                  const EntryPoint& entry) {
  const std::vector<EntryPoint> others = EntryPoints(quantized);
  auto other = std::ranges::find(others, entry.key, &EntryPoint::key);
  if (other == others.end()) {
    // Converters name a lone signature in several ways.
    std::vector<std::string> keys(others.size());
    std::ranges::transform(others, keys.begin(), &EntryPoint::key);
    QCAST_REQUIRE(EntryPoints(reference).size() == 1 ||
                      (others.size() == 1 && entry.subgraph == 0),
                  "the quantized model has no signature '", entry.key,
                  "', only ", QuotedNames(keys),
                  ". Give a float model and one that was made from it.");
    other = others.begin();
  }
  QCAST_REQUIRE(other->inputs.size() == entry.inputs.size() &&
                    other->outputs.size() == entry.outputs.size(),
                "the two models differ in their numbers of inputs or outputs. "
                "Give a float model and one that was made from it.");
  const auto no_twins = [](const Subgraph& graph) {
    return std::vector(graph.tensors.size(), Pairing::kNoTwin);
  };
  return Pairing{
      .reference_subgraph = entry.subgraph,
      .quantized_subgraph = other->subgraph,
      .inputs = MatchPorts(other->inputs, entry.inputs),
      .outputs = MatchPorts(entry.outputs, other->outputs),
      .reference_twins = no_twins(reference.subgraphs[entry.subgraph]),
      .quantized_twins = no_twins(quantized.subgraphs[other->subgraph])};
}

void PairTensors(const Model& reference, const Model& quantized,
                 Pairing& pairing) {
  const Subgraph& graph = reference.subgraphs[pairing.reference_subgraph];
  Matcher matcher(graph, quantized.subgraphs[pairing.quantized_subgraph]);
  matcher.MatchInterface(pairing);
  matcher.MatchNames();
  matcher.MatchPlaces();
  pairing.twins = matcher.Twins();
  const StoredChannelScales reference_scales(reference);
  const StoredChannelScales quantized_scales(quantized);
  const Uses uses(graph);
  const std::vector<TensorKey> keys =
      TensorKeys(reference, pairing.reference_subgraph);
  for (int i = 0; i < std::ssize(pairing.twins); ++i) {
    Twin& twin = pairing.twins[i];
    pairing.reference_twins[twin.reference] = i;
    pairing.quantized_twins[twin.quantized] = i;
    const auto& [subgraph, name] = keys[twin.reference];
    twin.factors = FindFactors(reference_scales, quantized_scales,
                               ScaledTensorName(subgraph, name));
    twin.visible = VisibleRange(graph, uses, twin);
  }
}

bool HoldsIds(const Tensor& output) {
  return !output.is_float() && !output.quantization &&
         output.type != ElementType::FLOAT16;
}

}  // namespace qcast
