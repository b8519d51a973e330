#include "improve/precision/cost_model.h"

#include <set>

#include "ir/op_description.h"
#include "ir/responsive.h"
#include "targets/cost.h"
#include "targets/timing.h"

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

CostModel::CostModel(const Candidate& candidate, int subgraph,
                     const SubgraphPlan& plan)
    : graph_(candidate.model.subgraphs[subgraph]),
      plan_(plan),
      options_(candidate.options),
      uses_(graph_) {
  const Target& target = options_.target;
  std::vector<bool> is_table(graph_.tensors.size());
  for (size_t index = 0; index < graph_.operators.size(); ++index) {
    const Operator& op = graph_.operators[index];
    const OperatorPlan& step = plan.operators[index];
    const Form form = step.precision == Precision::kInteger
                          ? FormOf(step.activations)
                      : step.precision == Precision::kHybrid ? Form::kHybrid
                                                             : Form::kFloat;
    const TensorId swish = SwishOf(graph_, uses_, op);
    if (swish != kNoTensor && form == Form::kInt8 && target.fuses_tables)
      is_table[swish] = true;
    times_.push_back(op.outputs.empty() || is_table[op.outputs[0]]
                         ? 0
                         : OperatorTime(graph_, op, form, target));
    time_ += times_.back();
    weights_ += static_cast<double>(CountWeights(graph_, op));
  }
}

bool CostModel::IsWide(int index) const {
  if (index == Uses::kNone) return has_wide_ports();
  const OperatorPlan& step = plan_.operators[index];
  return step.precision != Precision::kInteger ||
         step.activations.bits() > options_.activations.bits();
}

std::vector<int> CostModel::Around(TensorId id) const {
  std::vector<int> around = uses_.consumers(id);
  around.push_back(uses_.producer(id));
  if (uses_.is_output(id)) around.push_back(Uses::kNone);
  return around;
}

double CostModel::OperatorCost(int index, Level level) const {
  const Operator& op = graph_.operators[index];
  const double time = OperatorTime(
      graph_, op, level == Level::kInt16 ? Form::kInt16 : Form::kFloat,
      options_.target);
  // Float weights take four times the room.
  const int64_t bytes =
      level == Level::kFloat ? 3 * CountWeights(graph_, op) : 0;
  return (time - times_[index]) / time_ + static_cast<double>(bytes) / weights_;
}

double CostModel::CastCost(TensorId id) const {
  const Tensor& tensor = graph_.tensors[id];
  // A port needs its cast whatever the integers' width is.
  const bool is_port = uses_.producer(id) == Uses::kNone || uses_.is_output(id);
  if (!tensor.is_float() || tensor.is_constant() ||
      (is_port && has_wide_ports() && options_.integer_only()))
    return 0;
  return CastTime(tensor, OpCode::QUANTIZE,
                  options_.integer_only() ? Form::kInt16 : Form::kInt8,
                  options_.target) /
         time_;
}

double CostModel::Cost(const Overrides& overrides) const {
  double cost = 0;
  std::set<int> raised;
  std::set<TensorId> touched;
  for (const auto& [place, wanted] : overrides) {
    const int index = uses_.producer(place.second);
    cost += OperatorCost(index, wanted.level);
    raised.insert(index);
    touched.insert(graph_.operators[index].inputs.begin(),
                   graph_.operators[index].inputs.end());
    touched.insert(place.second);
  }
  touched.erase(kNoTensor);
  for (const TensorId id : touched) {
    std::set<bool> before;
    std::set<bool> after;
    for (const int index : Around(id)) {
      before.insert(IsWide(index));
      after.insert(IsWide(index) || raised.contains(index));
    }
    cost += CastCost(id) *
            static_cast<double>(std::ssize(after) - std::ssize(before));
  }
  return cost;
}

std::vector<double> WorkShares(const Subgraph& graph) {
  std::vector<double> shares(graph.operators.size());
  for (const auto count : {CountMacs, CountWeights}) {
    double total = 0;
    for (const Operator& op : graph.operators)
      total += static_cast<double>(count(graph, op));
    for (size_t index = 0; index < shares.size() && total > 0; ++index) {
      shares[index] +=
          static_cast<double>(count(graph, graph.operators[index])) / total / 2;
    }
  }
  return shares;
}

double RaisedShare(const Model& model, int subgraph,
                   const Overrides& overrides) {
  const Subgraph& graph = model.subgraphs[subgraph];
  const std::vector<double> shares = WorkShares(graph);
  double share = 0;
  for (size_t index = 0; index < shares.size(); ++index) {
    if (shares[index] > 0 &&
        overrides.contains({subgraph, graph.operators[index].outputs[0]}))
      share += shares[index];
  }
  return share;
}

}  // namespace qcast
