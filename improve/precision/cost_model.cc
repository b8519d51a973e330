#include "improve/precision/cost_model.h"

#include <numeric>

#include "ir/op_description.h"
#include "targets/cost.h"

namespace qcast {
namespace {

int64_t CountWeights(const Subgraph& graph, const Operator& op) {
  int64_t count = 0;
  for (const TensorId id : InputsWithRole(op, Role::kWeights)) {
    if (graph.tensors[id].is_constant())
      count += graph.tensors[id].num_elements();
  }
  return count;
}

}  // namespace

CostModel::CostModel(const Model& model, int subgraph)
    : subgraph_(subgraph), shares_(model.subgraphs[subgraph].tensors.size()) {
  const Subgraph& graph = model.subgraphs[subgraph];
  for (const auto count : {CountMacs, CountWeights}) {
    std::vector<double> counts(shares_.size());
    for (const Operator& op : graph.operators) {
      if (!op.outputs.empty())
        counts[op.outputs[0]] = static_cast<double>(count(graph, op));
    }
    const double total = std::reduce(counts.begin(), counts.end());
    for (size_t id = 0; id < counts.size() && total > 0; ++id)
      shares_[id] += counts[id] / total / 2;
  }
}

double CostModel::ShareOf(const Place& result) const {
  return result.first == subgraph_ && result.second < std::ssize(shares_)
             ? shares_[result.second]
             : 0;
}

double CostModel::Share(const Overrides& overrides) const {
  double share = 0;
  for (const auto& [place, wanted] : overrides) share += ShareOf(place);
  return share;
}

double CostModel::Cost(const Overrides& overrides) const {
  double cost = 0;
  for (const auto& [place, wanted] : overrides) {
    // Float weights take four times the room.
    cost += ShareOf(place) * (wanted.level == Level::kFloat ? 3 : 1) +
            kOperatorCost;
  }
  return cost;
}

int64_t BytesToWiden(const Tensor& weights, const UniformType& type,
                     int64_t readers) {
  // A scale and a zero point for each row take the place of the blocks' scales.
  constexpr int64_t kRowBytes = sizeof(float) + sizeof(int64_t);
  return weights.num_elements() * (8 - type.storage().bits()) / 8 +
         (type.block_size() > 0
              ? kRowBytes * readers * weights.shape[0] -
                    static_cast<int64_t>(type.block_scales().size())
              : 0);
}

}  // namespace qcast
