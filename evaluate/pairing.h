// What corresponds to what in a float model and one that was made from it.

#ifndef QCAST_EVALUATE_PAIRING_H_
#define QCAST_EVALUATE_PAIRING_H_

#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "ir/edit.h"

namespace qcast {

// How the operator that makes a tensor computes.
enum class Arithmetic { kFloat, kWeightOnly, kHybrid, kInteger };

// An input, or an operator's result, that both models have.
struct Twin {
  TensorId reference = kNoTensor;
  TensorId quantized = kNoTensor;
  std::string op;  // The operator that makes it, or "INPUT".
  Arithmetic arithmetic = Arithmetic::kFloat;
  std::string precision;  // The same in a word: "int8", "hybrid", "float"...
  // The type that the quantized model rounds it to, if any.
  std::optional<UniformType> type;
  // What the quantized model has multiplied its channels by. May be empty.
  std::vector<float> factors;
  // Beyond this its consumers see no difference, so none counts as an error.
  Range visible = Range::All();
};

struct Pairing {
  static constexpr int kNoTwin = -1;

  int reference_subgraph = 0;
  int quantized_subgraph = 0;
  // For each input of the quantized model, its position in the float one.
  std::vector<size_t> inputs;
  // For each output of the float model, its position in the quantized one.
  std::vector<size_t> outputs;

  std::vector<Twin> twins;  // In the float model's order.
  // By tensor of each model: an index into `twins`.
  std::vector<int> reference_twins;
  std::vector<int> quantized_twins;
};

// The last operator before a tensor that does more than reshape or cast, or
// null.
const Operator* Maker(const Subgraph& graph, const Uses& uses, TensorId id);

// Pairs the interfaces. `entry` is the float model's.
absl::StatusOr<Pairing> PairPorts(const Model& reference,
                                  const Model& quantized,
                                  const EntryPoint& entry);

// Adds the twins: by name, and where names are lost, by place in the graph.
void PairTensors(const Model& reference, const Model& quantized,
                 Pairing& pairing);

// Ids, counts or truths: integers that stand for nothing else.
bool HoldsIds(const Tensor& output);

}  // namespace qcast

#endif  // QCAST_EVALUATE_PAIRING_H_
