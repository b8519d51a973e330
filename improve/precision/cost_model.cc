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
  if (!tensor.is_float() || tensor.is_constant()) return 0;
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

double RaisedShare(const Model& model, int subgraph,
                   const Overrides& overrides) {
  const Subgraph& graph = model.subgraphs[subgraph];
  double share = 0;
  for (const auto count : {CountMacs, CountWeights}) {
    double raised = 0;
    double total = 0;
    for (const Operator& op : graph.operators) {
      const auto own = static_cast<double>(count(graph, op));
      total += own;
      if (own > 0 && overrides.contains({subgraph, op.outputs[0]}))
        raised += own;
    }
    if (total > 0) share += raised / total / 2;
  }
  return share;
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
